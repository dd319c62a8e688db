"""Query a policy from Python. Usage: ctypes_query.py path/to/libmixprec.so POLICY.json"""

import ctypes
import os
import sys


def main(library: str, policy_path: str) -> None:
    lib = ctypes.CDLL(library)
    lib.mixprec_last_error.restype = ctypes.c_char_p

    def check(status: int) -> None:
        if status != 0:
            sys.exit(lib.mixprec_last_error().decode())

    def precision(node: str) -> str:
        backend, op, value = ctypes.c_int32(), ctypes.c_int32(), ctypes.c_int32()
        name = ctypes.c_char_p()
        check(lib.mixprec_parse_node(node.encode(), ctypes.byref(backend), ctypes.byref(op)))
        check(lib.mixprec_fp32_precision(backend, op, ctypes.byref(value)))
        check(lib.mixprec_precision_name(value, ctypes.byref(name)))
        return (name.value or b"").decode()

    check(lib.mixprec_apply_file(os.fsencode(policy_path)))
    settings, scope = ctypes.c_void_p(), ctypes.c_uint64()
    check(lib.mixprec_policy_create(ctypes.byref(settings)))
    check(lib.mixprec_policy_set(settings, b"fp32_precision", b"ieee"))
    check(lib.mixprec_enter_override(settings, ctypes.byref(scope)))
    inside = precision("cuda.matmul")
    check(lib.mixprec_leave(scope))
    lib.mixprec_policy_destroy(settings)
    print(f"cuda.matmul: {precision('cuda.matmul')}; inside the scope: {inside}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2])
