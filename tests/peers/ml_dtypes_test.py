"""Checks that conformance/ml_dtypes.tsv is what ml_dtypes gives. As a script, it prints it."""

import pathlib

import ml_dtypes
import numpy as np

TABLE = pathlib.Path(__file__).parent.parent / "conformance" / "ml_dtypes.tsv"
LIMITS = ["bits", "max", "min", "smallest_normal", "smallest_subnormal", "eps"]
NOT_IN_MIXPREC = {"float8_e5m3fnu"}
NAMES = ["float64", "float32", "float16", "bfloat16"] + sorted(
    name for name in {*ml_dtypes.__all__} - NOT_IN_MIXPREC if name.startswith("float")
)


def probes():
    """The inputs of round_test.cc: every value and rounding boundary, and both neighbours."""
    high = np.arange(1 << 20, dtype=np.uint32)[:, None] << 12
    bits = (high | np.array([0, 1, 0xFFF], np.uint32)).ravel()
    nan = np.isnan(bits.view(np.float32))
    return np.where(nan, (bits & 0x80000000) | 0x7FC00000, bits).view(np.float32)


def checksum(elements):
    index = np.arange(len(elements), dtype=np.uint64)
    mixed = (index << 32 | elements.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return str((mixed ^ mixed >> 29).sum(dtype=np.uint64))


def record():
    rows = [["dtype", *LIMITS, "encoded", "decoded"]]
    for name in NAMES:
        dtype = np.dtype(name)
        info = ml_dtypes.finfo(dtype)
        sums = ["-", "-"]
        if info.bits <= 16:
            code = np.dtype(f"u{dtype.itemsize}")
            with np.errstate(all="ignore"):
                values = np.arange(1 << info.bits).astype(code).view(dtype).astype(np.float32)
                decoded = np.where(np.isnan(values), 0x7FC00000, values.view(np.uint32))
                sums = [checksum(probes().astype(dtype).view(code)), checksum(decoded)]
        rows.append([name, *(f"{float(getattr(info, key)):.17g}" for key in LIMITS), *sums])
    return "".join("\t".join(row) + "\n" for row in rows)


def test_the_recorded_table_is_current():
    assert TABLE.read_text() == record()


if __name__ == "__main__":
    print(record(), end="")
