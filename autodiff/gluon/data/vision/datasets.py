"""Datasets of labelled images, whose samples are uint8 arrays of shape (height, width, channels) and labels."""

from __future__ import annotations

import os
import tarfile
import warnings
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path as Location
from typing import Any, ClassVar, TypeAlias

import numpy as np

from autodiff import image
from autodiff.core.devices import CPU
from autodiff.core.dtypes import UINT8, Data
from autodiff.core.errors import FormatError
from autodiff.engine.array import NUMPY, default_dialect, from_data
from autodiff.formats import image_lists
from autodiff.formats.atomic import Path
from autodiff.formats.idx import read_idx
from autodiff.gluon.data.dataset import Dataset, RecordFileDataset
from autodiff.gluon.downloads import _get_repo_file_url, data_dir, download
from autodiff.image import recordio

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "ImageFolderDataset",
    "ImageListDataset",
    "ImageRecordDataset",
]

Transform: TypeAlias = Callable[[Any, Any], Any] | None  # of an image and its label

_LARGEST_MEMBER = 2**28  # bytes; the largest published one has 154 million
# tarfile allocates or seeks by whatever size a header states, which gives the last three.
_ARCHIVE_ERRORS = (tarfile.TarError, OSError, EOFError, zlib.error, KeyError, MemoryError, OverflowError, ValueError)


def _sample(transform: Transform, picture: Any, label: Any) -> Any:
    return (picture, label) if transform is None else transform(picture, label)


class _Published(Dataset):
    """A public dataset, read from `root`; what is missing there is downloaded."""

    _namespace: ClassVar[str]

    def __init__(self, root: Path | None = None, train: bool = True, transform: Transform = None) -> None:
        self._root = Location(root or Location(data_dir(), "datasets", self._namespace)).expanduser()
        self._train, self._transform = train, transform
        pixels, labels = self._load()
        self._data, self._label = from_data(pixels, UINT8, default_dialect(), CPU), labels.astype(np.int32)

    def _load(self) -> tuple[Data, Data]:
        raise NotImplementedError

    def _find(self, name: str, sha1: str) -> Location:
        """The file, packed or unpacked. Only a download is checked against `sha1`, so no local file is replaced."""
        for local in (self._root / name, self._root / name.removesuffix(".gz")):
            if local.is_file():
                return local
        url = _get_repo_file_url(f"gluon/dataset/{self._namespace}", name)
        return Location(download(url, self._root / name, sha1_hash=sha1))

    def __getitem__(self, idx: Any) -> Any:
        pixels = from_data(self._data._read()[idx], self._data.dtype, default_dialect())
        label = self._label[idx]
        if default_dialect() is NUMPY:
            label = from_data(label, label.dtype, NUMPY)
        return _sample(self._transform, pixels, label)

    def __len__(self) -> int:
        return len(self._label)


class MNIST(_Published):
    """Handwritten digits of 28 by 28 pixels (LeCun, Cortes and Burges)."""

    _namespace = "mnist"
    _digests: ClassVar[dict[str, tuple[str, str]]] = {
        "train": ("6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d", "2a80914081dc54586dbdf242f9805a6b8d2a15fc"),
        "t10k": ("c3a25af1f52dad7f726cce8cacb138654b760d48", "763e7fa3757d93b0cdec073cef058b2004252c17"),
    }

    def _load(self) -> tuple[Data, Data]:
        part = "train" if self._train else "t10k"
        names = (f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz")
        pixels, labels = (read_idx(self._find(*file)) for file in zip(names, self._digests[part], strict=True))
        if pixels.ndim != 3 or labels.shape != pixels.shape[:1]:
            raise FormatError(f"{self._root} has images of shape {pixels.shape} but labels of shape {labels.shape}.")
        return pixels[..., None], labels


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in MNIST's format (Xiao, Rasul and Vollgraf)."""

    _namespace = "fashion-mnist"
    _digests: ClassVar[dict[str, tuple[str, str]]] = {
        "train": ("0cf37b0d40ed5169c6b3aba31069a9770ac9043d", "236021d52f1e40852b06a4c3008d8de8aef1e40b"),
        "t10k": ("626ed6a7c06dd17c0eec72fa3be1740f146a2863", "17f9ab60e7257a1620f4ad76bbbaf857c3920701"),
    }


class CIFAR10(_Published):
    """Colour images of 32 by 32 pixels in 10 classes (Krizhevsky), from the binary archive, packed or unpacked."""

    _namespace = "cifar10"
    _archive = ("cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891")
    _label_count, _label_column = 1, 0

    def _members(self) -> list[str]:
        return [f"data_batch_{number}.bin" for number in range(1, 6)] if self._train else ["test_batch.bin"]

    def _contents(self, names: list[str]) -> list[bytes]:
        for folder in (self._root, *sorted(self._root.glob("cifar-*"))):
            if all((folder / name).is_file() for name in names):
                return [(folder / name).read_bytes() for name in names]
        path, found = self._find(*self._archive), {}
        try:
            with tarfile.open(path) as archive:  # read in memory, so its paths never reach the disk
                for member in archive:
                    name = os.path.basename(member.name)
                    if not 0 <= member.size <= _LARGEST_MEMBER:
                        raise tarfile.ReadError(f"{name} claims {member.size:,} bytes")
                    if name in names and member.isfile() and (file := archive.extractfile(member)):
                        found[name] = file.read()
            return [found[name] for name in names]
        except _ARCHIVE_ERRORS as cause:
            raise FormatError(f"{path} is damaged or lacks a file ({cause!r}). Delete it to fetch it again.") from None

    def _load(self) -> tuple[Data, Data]:
        contents, width = self._contents(self._members()), self._label_count + 3 * 32 * 32
        if any(len(content) % width for content in contents):
            raise FormatError(f"the files in {self._root} do not hold whole images of {width} bytes. Fetch them again.")
        rows = np.frombuffer(b"".join(contents), UINT8).reshape(-1, width)
        return rows[:, self._label_count :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, self._label_column]


class CIFAR100(CIFAR10):
    """As `CIFAR10`, in 20 classes, or with `fine_label` in 100."""

    _namespace = "cifar100"
    _archive = ("cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b")
    _label_count = 2

    def __init__(
        self, root: Path | None = None, fine_label: bool = False, train: bool = True, transform: Transform = None
    ) -> None:
        self._label_column = int(bool(fine_label))
        super().__init__(root, train, transform)

    def _members(self) -> list[str]:
        return ["train.bin" if self._train else "test.bin"]


class ImageRecordDataset(RecordFileDataset):
    """The images in a RecordIO file, in colour (`flag` 1) or grey (0)."""

    def __init__(self, filename: Path, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: int) -> Any:
        header, content = recordio.unpack(super().__getitem__(idx))
        return _sample(self._transform, image.imdecode(content, self._flag), header.label)


class _ImageFiles(Dataset):
    def __init__(self, items: list[tuple[str, Any]], flag: int, transform: Transform) -> None:
        self.items, self._flag, self._transform = items, flag, transform

    def __getitem__(self, idx: int) -> Any:
        path, label = self.items[idx]
        return _sample(self._transform, image.imread(path, self._flag), label)

    def __len__(self) -> int:
        return len(self.items)


class ImageFolderDataset(_ImageFiles):
    """The JPEG and PNG files in the folders of `root`. `synsets` lists the folders, and labels are places in it.

    `items` holds each image's path and label. Hidden files and folders are passed over.
    """

    def __init__(self, root: Path, flag: int = 1, transform: Transform = None) -> None:
        entries, items = _visible(Location(root).expanduser()), []
        folders = [entry for entry in entries if entry.is_dir()]
        skipped = [entry for entry in entries if not entry.is_dir()]
        for label, folder in enumerate(folders):
            for file in _visible(folder):
                if file.suffix.lower() in (".jpg", ".jpeg", ".png"):
                    items.append((str(file), label))
                else:
                    skipped.append(file)
        if skipped:
            message = f"{len(skipped)} entries are not JPEG or PNG files in a class's folder, such as {skipped[0]}"
            warnings.warn(f"ImageFolderDataset: {message}.", stacklevel=2)
        super().__init__(items, flag, transform)
        self.synsets = [folder.name for folder in folders]


def _visible(folder: Location) -> list[Location]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


class ImageListDataset(_ImageFiles):
    """The files under `root` that `imglist` names: a `.lst` file there, or rows of labels and then a path."""

    def __init__(self, root: Path = ".", imglist: Path | Sequence[Any] | None = None, flag: int = 1) -> None:
        folder = Location(root).expanduser()
        if isinstance(imglist, str | os.PathLike):
            entries = image_lists.read_image_list(folder / imglist)
        else:
            entries = image_lists.parse_image_rows(imglist or ())
        items = [(str(folder / name), from_data(y, y.dtype, default_dialect())) for y, name in entries.values()]
        super().__init__(items, flag, None)
