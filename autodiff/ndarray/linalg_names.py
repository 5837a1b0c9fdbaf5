"""`nd.linalg_gemm` and the other flat spellings of `nd.linalg`."""

from autodiff.ndarray import linalg

__all__ = [
    "linalg_det", "linalg_extractdiag", "linalg_extracttrian", "linalg_gelqf", "linalg_gemm", "linalg_gemm2",
    "linalg_inverse", "linalg_makediag", "linalg_maketrian", "linalg_potrf", "linalg_potri", "linalg_slogdet",
    "linalg_sumlogdiag", "linalg_syevd", "linalg_syrk", "linalg_trmm", "linalg_trsm",
]  # fmt: skip

linalg_det = linalg.det
linalg_extractdiag = linalg.extractdiag
linalg_extracttrian = linalg.extracttrian
linalg_gelqf = linalg.gelqf
linalg_gemm = linalg.gemm
linalg_gemm2 = linalg.gemm2
linalg_inverse = linalg.inverse
linalg_makediag = linalg.makediag
linalg_maketrian = linalg.maketrian
linalg_potrf = linalg.potrf
linalg_potri = linalg.potri
linalg_slogdet = linalg.slogdet
linalg_sumlogdiag = linalg.sumlogdiag
linalg_syevd = linalg.syevd
linalg_syrk = linalg.syrk
linalg_trmm = linalg.trmm
linalg_trsm = linalg.trsm
