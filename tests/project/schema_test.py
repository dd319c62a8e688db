"""Keeps docs/policy.schema.json in step with the reader, whose errors list what it accepts."""

import json
import re

import jsonschema
from support import POLICIES, ROOT

SCHEMA = json.loads((ROOT / "docs" / "policy.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
UNKNOWN = "zzzzzz"
BACKENDS = ["cuda", "mkldnn", "xpu", "xla"]
PROFILE = "declare/hardware/chip"

OBJECTS = [
    "",
    "fp32_precision",
    *(f"fp32_precision/{name}" for name in BACKENDS),
    "legacy",
    "accumulation",
    "autocast",
    "autocast/cpu",
    "hardware",
    "hardware/sm_80",
    "declare",
    "declare/backends/npu",
    "declare/devices/npu",
    PROFILE,
]
VALUES = [
    "fp32_precision/generic",
    *(f"fp32_precision/{name}/conv" for name in BACKENDS),
    "legacy/float32_matmul_precision",
    "legacy/xla.mat_mul_precision",
    "legacy/cudnn.allow_tf32",
    "legacy/onednn.default_fpmath_mode",
    "autocast/cpu/enabled",
    "dtype",
    "autocast/cpu/ops/mm",
    "autocast/cpu/dtype",
    "autocast/cuda/dtype",
    "declare/devices/npu/ops_like",
    f"{PROFILE}/kind",
    f"{PROFILE}/dtypes/tf32",
]


def nest(path, value):
    for key in reversed(list(filter(None, path.split("/")))):
        value = {key: value}
    return value


def branches(schema):
    if "$ref" in schema:
        return branches(SCHEMA["definitions"][schema["$ref"].rsplit("/", 1)[1]])
    return [schema, *(part for branch in schema.get("anyOf", []) for part in branches(branch))]


def schema_at(path):
    parts = [SCHEMA]
    for key in filter(None, path.split("/")):
        inner = [p.get("properties", {}).get(key, p.get("additionalProperties")) for p in parts]
        parts = [part for schema in inner if schema for part in branches(schema)]
    return parts


def reader_lists(shell, document, wrong):
    errors = shell.json("check", shell.write("p.json", document), code=1)["errors"]
    (listed,) = re.findall(f"{wrong}.*expected one of: (.*)", "\n".join(errors))
    return set(listed.split(", "))


def test_the_published_file_is_the_generated_one(shell):
    assert shell.json("schema") == SCHEMA, "run: mixprec schema > docs/policy.schema.json"


def test_keys_are_the_readers(shell, subtests):
    for path in OBJECTS:
        with subtests.test(path):
            keys = {key for part in schema_at(path) for key in part.get("properties", [])}
            assert keys == reader_lists(shell, nest(path, {UNKNOWN: None}), UNKNOWN)


def test_values_are_the_readers(shell, subtests):
    for path in VALUES:
        with subtests.test(path):
            values = [v for part in schema_at(path) for v in part.get("enum", [])]
            spelt = {v if isinstance(v, str) else json.dumps(v) for v in values if v is not None}
            wrong = "int8" if path.endswith("dtype") else UNKNOWN
            assert spelt == reader_lists(shell, nest(path, wrong), wrong)


def test_good_files_validate_and_bad_ones_do_not(shell):
    VALIDATOR.check_schema(SCHEMA)
    for path in [
        *POLICIES.glob("*.json"),
        ROOT / "tests/data/v1/every_section.json",
        ROOT / "tests/data/v1/whole_model.json",
    ]:
        VALIDATOR.validate(json.loads(path.read_text()))
        VALIDATOR.validate(json.loads(shell.cli("merge", path).stdout))
    for bad in [
        {"storage": "int8"},
        {"accumulation": "float16"},
        {"recipe": {"name": "fp8", "forward": {"grad": "none"}}},
        {"version": 2},
        {"fp32_precison": {}},
        {"fp32_precision": {"cuda": "bf16"}},
        {"autocast": {"cpu": {"dtype": "int8"}}},
        {"hardware": {"sm_80": {"version": 1}}},
    ]:
        assert not VALIDATOR.is_valid(bad), bad
        shell.cli("check", shell.write("bad.json", bad), code=1)
