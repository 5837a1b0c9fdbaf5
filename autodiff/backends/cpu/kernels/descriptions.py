"""The descriptions of the kernels that multiply matrices, and their arguments."""

from __future__ import annotations

from typing import NamedTuple

from autodiff.backends.cpu.kernels.multipliers import Multiplier
from autodiff.compiler.codegen.descriptions import LoopForm
from autodiff.core.dtypes import DType


class Epilogue(NamedTuple):
    """The body that a product's last pass gives its sums to. Its axes are the row axes, and then the columns."""

    body: LoopForm
    row_tables: tuple[
        int | None, ...
    ]  # for each operand: None if all rows share it, or the first that moves as it does
    is_long: bool  # then it runs in a loop over the rows, and is not written out for every accumulator


class ProductForm(NamedTuple):
    """A matrix product whose accumulators fill `rows` by `vectors` registers of `lanes` elements."""

    dtype: DType
    lanes: int
    rows: int
    vectors: int
    multiplier: Multiplier | None = None  # for narrow operands, whose 32-bit words then stand for elements
    epilogue: Epilogue | None = None
    packs: bool = False  # whether it copies strips of a transposed A, whose steps would each take a cache line

    @property
    def panel(self) -> int:
        """The number of columns that one pass computes."""
        return self.lanes * self.vectors


PRODUCT_ROW_AXES = 3
PRODUCT_MOST_ROWS = 384  # in a tile
PRODUCT_MOST_DEPTH = 288  # in one pass


class ProductArguments(NamedTuple):
    """The fixed arguments of a product kernel, then the byte strides of A and C on the row axes, and its epilogue's."""

    depth: int  # the number of products in each sum
    period: int  # the length of the table of A's offsets along the depth
    period_stride: int  # how far A moves when the table starts again
    block: int  # the depth of one pass
    b_depth_stride: int
    b_panel_stride: int
    b_ahead: int  # from a pass's part of B to the next pass's, which the strips prefetch between them
    b_share: int  # the bytes of each panel that one strip asks for
    a_ahead: int  # how many rows ahead each strip prefetches A, or 0


ATTENTION_KEYS = 48  # in a block


class AttentionForm(NamedTuple):
    """Attention, or its gradient, for queries and keys of some `features` and values of some `width`."""

    dtype: DType
    lanes: int
    vectors: int  # in a register tile
    features: int
    width: int
    is_backward: bool
    body: LoopForm
    by_key: tuple[bool, ...]  # for each operand of the body, whether it moves from key to key
    roots: tuple[int, ...]  # the two lines that it needs; a third says that a weight is zero, if blocks may be skipped

    @property
    def panel(self) -> int:
        """The number of queries in a register tile."""
        return self.lanes * self.vectors

    @property
    def queries(self) -> int:
        """The number in a block."""
        return max(self.panel, 32)
