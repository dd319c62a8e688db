from collections.abc import Callable, Mapping, Sequence, Set
import enum
from typing import Annotated, Any, overload

import numpy
from numpy.typing import NDArray


def version() -> str: ...

class Hardware:
    @property
    def name(self) -> str: ...

    @property
    def device(self) -> str: ...

    @property
    def has_tensor_core(self) -> bool: ...

    def to_json(self) -> str: ...

def device_types() -> list[str]: ...

def recipe_names() -> list[str]: ...

class ProductShape:
    """Of one of a layer's products, given the sizes of its forward product."""

    def __init__(self, rows: int, inner: int, columns: int, product: str = 'forward') -> None: ...

class OperandFormat:
    """How a recipe stores one operand."""

    def __init__(self, element: str, scaling: str, power_of_two: bool, block: tuple[int, int] | None, scale: str | None) -> None: ...

    @property
    def element(self) -> str: ...

    @property
    def scaling(self) -> str: ...

    @property
    def block(self) -> tuple[int, int]:
        """
        A group's size across the inner dimension, and along it. 0 is the whole matrix.
        """

    @property
    def scale(self) -> str:
        """The dtype of a group's scale."""

    @property
    def rounding(self) -> str:
        """How a scale gets its value."""

    @property
    def bits(self) -> int: ...

    @property
    def is_integer(self) -> bool: ...

    @property
    def has_scale_codes(self) -> bool: ...

    @property
    def has_tensor_scale(self) -> bool: ...

class RecipeDecision:
    """Whether a chip runs the policy's recipe on one product, and how."""

    @property
    def requested(self) -> str: ...

    @property
    def formats(self) -> dict[str, OperandFormat]:
        """
        Those of input, weight and grad that are narrowed. It is empty if the recipe does not run.
        """

    @property
    def fast_accumulation(self) -> bool: ...

    @property
    def dtype(self) -> str | None:
        """
        The region's: for the bias and the result, and for operands that are not narrowed.
        """

    @property
    def reason(self) -> str:
        """Why the recipe does not run, or empty."""

    @property
    def runs(self) -> bool: ...

    @property
    def torch_refusal(self) -> str:
        """Why torch._scaled_mm refuses what the chip runs, or empty."""

class Answer:
    """One thing that a policy says, and why."""

    @property
    def key(self) -> str:
        """As in fp32_precision.cuda.matmul or autocast.cuda.dtype."""

    @property
    def value(self) -> str: ...

    @property
    def source(self) -> str:
        """
        The file, call, variable or module rule that gave the value, or default.
        """

    @property
    def details(self) -> dict[str, str]:
        """The further facts of `mixprec show --json`, such as from and reason."""

class Difference:
    """An answer in which two policies differ."""

    @property
    def key(self) -> str: ...

    @property
    def left(self) -> str: ...

    @property
    def right(self) -> str: ...

class Input:
    """A tensor argument. Its dtype can be None if it is no float."""

    def __init__(self, dtype: str | None, device: str) -> None: ...

class Decision:
    """What autocast does to one call."""

    @property
    def dtypes(self) -> tuple[str, ...]:
        """The dtype that each input gets."""

    @property
    def dtype_arg(self) -> str | None:
        """What to pass as the op's dtype argument, if anything."""

    @property
    def rule(self) -> str: ...

    @property
    def source(self) -> str: ...

class Policy:
    def __init__(self) -> None: ...

    def with_file(self, path: bytes) -> Policy: ...

    def with_json(self, json: str, name: str, quietly: bool = False) -> Policy: ...

    def with_setting(self, key: str, value: str, site: tuple[str, int]) -> Policy: ...

    def with_environment(self) -> Policy: ...

    def find_hardware(self, name: str) -> Hardware: ...

    def hardware_names(self) -> list[str]: ...

    def hardware_sections(self) -> list[str]: ...

    def for_hardware(self, name: str) -> Policy: ...

    def for_module(self, path: str) -> Policy: ...

    def to_json(self) -> str: ...

    def fingerprint(self, hardware: Hardware | None) -> str: ...

    def answers(self, hardware: Hardware | None) -> list[Answer]: ...

    def diff(self, other: Policy, hardware: Hardware | None) -> list[Difference]: ...

    def decide(self, device: str, op: str, inputs: Sequence[Input], has_dtype_arg: bool, hardware: Hardware | None, if_not_native: str) -> Decision: ...

    def fp32_precision(self, node: str) -> str: ...

    def caveats(self, hardware: Hardware) -> list[str]: ...

    def nvidia_tf32_vetoed(self) -> bool: ...

class ProductRecipe:
    @property
    def left(self) -> OperandFormat | None: ...

    @property
    def right(self) -> OperandFormat | None: ...

    @property
    def fast_accumulation(self) -> bool: ...

class Recipe:
    @property
    def name(self) -> str: ...

    @property
    def input(self) -> OperandFormat | None: ...

    @property
    def weight(self) -> OperandFormat | None: ...

    @property
    def products(self) -> list[ProductRecipe]: ...

def recipe_of(plan: ModulePlan) -> Recipe: ...

class ImportedRules:
    @property
    def policy(self) -> Policy: ...

    @property
    def not_carried(self) -> list[str]: ...

class ImportOptions:
    def __init__(self) -> None: ...

    @property
    def names(self) -> list[str]: ...

    @names.setter
    def names(self, arg: Sequence[str], /) -> None: ...

    @property
    def classes(self) -> dict[str, list[str]]: ...

    @classes.setter
    def classes(self, arg: Mapping[str, Sequence[str]], /) -> None: ...

    @property
    def other_products(self) -> set[str]: ...

    @other_products.setter
    def other_products(self, arg: Set[str], /) -> None: ...

    @property
    def usual_skips(self) -> list[str]: ...

    @usual_skips.setter
    def usual_skips(self, arg: Sequence[str], /) -> None: ...

    @property
    def skip_lists_only(self) -> bool: ...

    @skip_lists_only.setter
    def skip_lists_only(self, arg: bool, /) -> None: ...

def import_config(source: bytes, is_path: bool, options: ImportOptions) -> ImportedRules: ...

class LayerKind(enum.Enum):
    LINEAR = 0

    TIED = 1

    EXPERTS = 2

    OTHER = 3

class ExportLayer:
    def __init__(self, name: str, kind: LayerKind, inner: int, columns: int) -> None: ...

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> LayerKind: ...

class ExportModel:
    def __init__(self, layers: Sequence[ExportLayer], names: Sequence[str], stored: str) -> None: ...

    @property
    def layers(self) -> list[ExportLayer]: ...

    @property
    def fused(self) -> list[int]: ...

class ExportPlan:
    @property
    def dtype(self) -> str: ...

    @property
    def recipes(self) -> list[Recipe]: ...

    @property
    def policy(self) -> Policy: ...

    @property
    def findings(self) -> list[Finding]: ...

def plan_export(policy: Policy, destination: str, model: ExportModel) -> ExportPlan: ...

def for_destination(problem: SearchProblem, destination: str, model: ExportModel) -> SearchProblem: ...

class Region:
    """The state of autocast at some place in a model."""

    @property
    def state(self) -> str:
        """It is off, narrow or full_precision."""

    @property
    def dtype(self) -> str | None:
        """While it is off: what the module gives a region that its code opens."""

    @property
    def is_open(self) -> bool: ...

    @property
    def is_full_precision(self) -> bool: ...

    @staticmethod
    def off() -> Region: ...

    @staticmethod
    def on(dtype: str) -> Region: ...

class OpRule:
    @property
    def name(self) -> str: ...

    @property
    def dtype(self) -> str | None: ...

    @property
    def source(self) -> str: ...

class Arithmetic:
    @property
    def name(self) -> str: ...

    @property
    def operands(self) -> str | None: ...

    @property
    def algorithm(self) -> str: ...

    @property
    def has_recipe(self) -> bool: ...

    @property
    def formats(self) -> ProductRecipe: ...

    @property
    def sums_matter(self) -> bool: ...

    def obstacle(self, hardware: Hardware | None) -> str:
        """Why a recipe that was asked for does not run, or empty."""

class ModulePlan:
    """What a policy comes to for one module."""

    @property
    def region(self) -> Region:
        """If no code opens a region of its own."""

    @property
    def storage(self) -> str | None:
        """None leaves parameters and buffers as they are."""

    @property
    def matmul(self) -> str:
        """The float32 algorithm of matrix products."""

    @property
    def conv(self) -> str:
        """That of convolutions."""

    @property
    def sums(self) -> list[str]:
        """The accumulation switches that are on."""

    @property
    def recipe(self) -> str:
        """As it was asked for."""

    @property
    def rules(self) -> list[int]:
        """The module rules that decide one of its settings."""

    @property
    def device(self) -> str:
        """Whose autocast settings apply."""

    @property
    def matching(self) -> list[int]: ...

    @property
    def rules_on_tensors(self) -> list[int]: ...

    @property
    def rules_on_calls(self) -> list[int]: ...

    @property
    def rules_in_regions(self) -> list[int]: ...

    @property
    def enabled(self) -> bool | None: ...

    @property
    def dtype(self) -> str | None:
        """The one that its rules give."""

    @property
    def default_dtype(self) -> str: ...

    @property
    def names_dtype(self) -> bool:
        """Whether default_dtype was set."""

    @property
    def has_own_flags(self) -> bool: ...

    def stored(self, given: str) -> str: ...

    def fetched(self, given: str, is_linear: bool) -> str: ...

    def inside(self, outside: Region) -> Region: ...

    def casts(self, op: str) -> bool:
        """Whether autocast has a rule for the op."""

    def users_ops(self) -> list[str]: ...

    def declared_ops(self) -> list[str]: ...

    def users_rule(self, op: str) -> OpRule | None: ...

    def decide(self, region: Region, op: str, inputs: Sequence[Input], has_dtype_arg: bool = False) -> Decision: ...

    def arithmetic(self, region: Region, op: str, given: str, has_weight: bool, shape: ProductShape, node: str) -> Arithmetic: ...

    def decide_recipe(self, region: Region, shape: ProductShape, hardware: Hardware) -> RecipeDecision: ...

    def recipe_runs_in_torch(self, region: str, shape: ProductShape, training: bool) -> bool: ...

    def as_policy(self) -> Policy: ...

def listed_ops() -> list[str]:
    """The overloads that the autocast table of some device has."""

class Finding:
    """Something that a target will not do as the policy is written."""

    @property
    def kind(self) -> str: ...

    @property
    def message(self) -> str: ...

    @property
    def is_warning(self) -> bool:
        """Otherwise it is a note, which a correct program can have."""

    @property
    def rule(self) -> int | None:
        """The module rule that it is about, if any."""

    @property
    def modules(self) -> list[int]:
        """The positions of the modules that it is about."""

class Module:
    def __init__(self, name: str, linear: ProductShape | None = None, stored: str | None = None, buffers: str | None = None, keeps_storage: bool = False, other_names: Sequence[str] = [], node_names: Sequence[str] = []) -> None: ...

    @property
    def name(self) -> str: ...

    @property
    def other_names(self) -> list[str]: ...

class ModelPlan:
    """The plans of a model's modules, by name."""

    def __getitem__(self, name: str) -> ModulePlan: ...

    def of(self, module: Module) -> ModulePlan:
        """For a module with several names."""

    @property
    def findings(self) -> list[Finding]: ...

    @property
    def device(self) -> str:
        """Whose autocast settings apply."""

    @property
    def unruled(self) -> ModulePlan:
        """The plan of a module that no rule matches."""

    @property
    def plans(self) -> list[ModulePlan]: ...

    @property
    def plan_of(self) -> list[int]:
        """For each module, its position among the plans."""

    @property
    def patterns(self) -> list[list[str]]:
        """Each rule's patterns."""

    @property
    def recipes(self) -> list[str]:
        """The policy's own, and each rule's."""

    def entered(self, caller: Region, names_dtype: bool) -> Region: ...

def resolve(policy: Policy, modules: Sequence[Module], *, device: str | None = None, hardware: Hardware | None = None, opens_region: bool = False, follows_file: bool = False, lacks_recipes: bool = False, keeps_storage: bool = False) -> ModelPlan: ...

class AutocastState:
    """Whether autocast is on for a device, and the dtype that it casts to."""

    @property
    def enabled(self) -> bool: ...

    @property
    def dtype(self) -> str: ...

def fp32_precision(node: str, hardware: str | None) -> str: ...

def allows(flag: str, hardware: str | None) -> bool: ...

def autocast_state(device: str, hardware: str | None) -> AutocastState: ...

def legacy(flag: str, site: tuple[str, int]) -> str: ...

def current_policy() -> Policy: ...

def process_policy() -> Policy: ...

def set_process_policy(policy: Policy) -> None: ...

def update(settings: Sequence[tuple[str, str]], site: tuple[str, int]) -> None: ...

def apply_environment() -> None: ...

class OpenScope:
    def close(self) -> None: ...

class ModuleHandle:
    def __init__(self, path: str) -> None: ...

def module_handles(names: Sequence[str]) -> list[ModuleHandle]: ...

def open_override(settings: Policy, site: tuple[str, int]) -> OpenScope: ...

def open_policy(policy: Policy) -> OpenScope: ...

def open_module(module: ModuleHandle) -> OpenScope: ...

def open_no_autocast() -> OpenScope: ...

def open_autocast(device: str, dtype: str | None, enabled: bool) -> OpenScope: ...

def open_xla_autocast(hardware: str, dtype: str | None, enabled: bool, cuda_runtime: bool) -> OpenScope: ...

class CublasSetting:
    """The numbers of a cublasComputeType_t and a cublasMath_t."""

    @property
    def compute_type(self) -> int: ...

    @property
    def math_mode(self) -> int: ...

class XlaSetting:
    """
    The numbers of XLA's precision and algorithm, and JAX's name for the two.
    """

    @property
    def precision(self) -> int: ...

    @property
    def algorithm(self) -> int: ...

    @property
    def jax_precision(self) -> str: ...

class StableHloSetting:
    """dot_general's precision, and the text of its algorithm attribute."""

    @property
    def precision(self) -> str: ...

    @property
    def algorithm(self) -> str: ...

class Translation:
    """A vendor's setting."""

    @property
    def setting(self) -> Any: ...

    @property
    def exact(self) -> bool:
        """False where it is more accurate, for lack of an equal one."""

def to_cublas(answer: str, cuda_version: int, pedantic: bool, allow_reduced_reduction: bool) -> Translation: ...

def to_cudnn(answer: str) -> Translation: ...

def to_cudnn_graph(answer: str) -> Translation: ...

def to_miopen(answer: str, tf32_is_emulated: bool) -> Translation: ...

def to_hipblaslt(answer: str, tf32_is_emulated: bool) -> Translation: ...

def to_onednn(answer: str, major: int, minor: int) -> Translation: ...

def to_xla(answer: str) -> Translation: ...

def to_xla_level(answer: str) -> Translation: ...

def to_stablehlo(answer: str) -> Translation: ...

def to_triton(answer: str, target: str, has_bf16_passes: bool) -> Translation: ...

class TorchFlags:
    """PyTorch's precision flags."""

    def __init__(self, matmul_precision: str, cudnn_allow_tf32: bool, onednn_allow_tf32: bool, nodes: Mapping[str, str], allows: Mapping[str, bool]) -> None: ...

    @property
    def matmul_precision(self) -> str: ...

    @property
    def cudnn_allow_tf32(self) -> bool: ...

    @property
    def onednn_allow_tf32(self) -> bool: ...

    @property
    def nodes(self) -> dict[str, str]:
        """Parents come before their children."""

    @property
    def allows(self) -> dict[str, bool]: ...

    def as_policy(self) -> Policy: ...

def to_torch_flags(policy: Policy, has_bf16x9: bool) -> TorchFlags: ...

def lost_in_torch_flags(policy: Policy, held: Policy) -> list[Answer]: ...

def in_default_float_mode(call: Callable[[], Any]) -> object: ...

class Limits:
    """A floating-point format's size and range."""

    @property
    def name(self) -> str: ...

    @property
    def bits(self) -> int: ...

    @property
    def exponent_bits(self) -> int: ...

    @property
    def mantissa_bits(self) -> int: ...

    @property
    def max(self) -> float: ...

    @property
    def min_normal(self) -> float: ...

    @property
    def min_subnormal(self) -> float: ...

    @property
    def epsilon(self) -> float: ...

def limits(dtype: str) -> Limits: ...

class RoundOptions:
    def __init__(self, rounding: str = 'even', saturate: bool = False) -> None: ...

def round(values: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], dtype: str, options: RoundOptions, rounded: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')]) -> None: ...

@overload
def encode(values: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], dtype: str, options: RoundOptions, codes: Annotated[NDArray[numpy.uint8], dict(order='C', device='cpu')]) -> None: ...

@overload
def encode(values: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], dtype: str, options: RoundOptions, codes: Annotated[NDArray[numpy.uint16], dict(order='C', device='cpu')]) -> None: ...

@overload
def decode(codes: Annotated[NDArray[numpy.uint8], dict(order='C', device='cpu', writable=False)], dtype: str, values: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')]) -> None: ...

@overload
def decode(codes: Annotated[NDArray[numpy.uint16], dict(order='C', device='cpu', writable=False)], dtype: str, values: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')]) -> None: ...

class ScaleGrid:
    @property
    def rows(self) -> int: ...

    @property
    def columns(self) -> int: ...

def grid_of(format: OperandFormat, rows: int, columns: int) -> ScaleGrid: ...

def quantize(values: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], format: OperandFormat, codes: Annotated[NDArray[numpy.uint8], dict(order='C', device='cpu')], scales: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')], scale_codes: Annotated[NDArray[numpy.uint8], dict(order='C', device='cpu')]) -> float: ...

def dequantize(values: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')], format: OperandFormat, codes: Annotated[NDArray[numpy.uint8], dict(order='C', device='cpu', writable=False)], scales: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], scale_codes: Annotated[NDArray[numpy.uint8], dict(order='C', device='cpu', writable=False)], tensor_scale: float) -> None: ...

class Summation:
    def __init__(self, hardware: Hardware | None, accumulator: str, fast_accumulation: bool, instruction: str, tf32_rounding: str | None) -> None: ...

class MatmulOptions:
    def __init__(self, threads: int, split: str = 'xla', rounding: str = 'even', pool: int = 0) -> None: ...

def mma(a: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], b: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], c: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], operands: str, summation: Summation, d: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')]) -> None: ...

def matmul(a: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], b: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], arithmetic: str, summation: Summation, options: MatmulOptions, product: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')]) -> None: ...

def recipe_arithmetic(policy: Policy, hardware: Hardware | None) -> Arithmetic: ...

def multiply(a: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='A', device='cpu', writable=False)], b: Annotated[NDArray[numpy.float32], dict(shape=(None, None), order='A', device='cpu', writable=False)], arithmetic: Arithmetic, options: MatmulOptions, product: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')]) -> None: ...

def narrow_operand(lines: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu', writable=False)], is_right: bool, arithmetic: Arithmetic, options: MatmulOptions, narrowed: Annotated[NDArray[numpy.float32], dict(order='C', device='cpu')]) -> None: ...

def describe_summation(arithmetic: str, summation: Summation) -> str: ...

class Tolerance:
    @property
    def worst_case(self) -> float: ...

    @property
    def relative(self) -> float: ...

    @property
    def noise(self) -> float: ...

def tolerance(arithmetic: str, inner: int, summation: Summation, result: str, exact_operands: bool) -> Tolerance: ...

def error_bound(arithmetic: str, inner: int) -> float: ...

class Accuracy:
    """
    -log2 of a product's relative error: in the Frobenius norm, and at its largest.
    """

    @property
    def rms_bits(self) -> float: ...

    @property
    def worst_bits(self) -> float: ...

def accuracy(a: Annotated[NDArray[numpy.float64], dict(order='C', device='cpu', writable=False)], b: Annotated[NDArray[numpy.float64], dict(order='C', device='cpu', writable=False)], hardware: Hardware | None, summation: Summation, options: MatmulOptions) -> dict[str, Accuracy]: ...

HEADROOM: float = 4.0

def is_measured_in_region(model: ModelPlan) -> bool: ...

class Observation:
    def __init__(self, squared_effect: float, underflow: float, overflow: float | None, near_limit: float | None, fails: bool, not_finite: bool, receives_from: Sequence[int], gradient_overflows: bool, lost_updates: float, decides_size: bool) -> None: ...

class Diagnosis:
    @property
    def shares(self) -> list[float]: ...

    @property
    def suspects(self) -> list[int]: ...

    @property
    def to_mend(self) -> list[int]: ...

    @property
    def receivers(self) -> list[list[int]]: ...

    @property
    def predicted_error(self) -> float: ...

    def verdict(self, module: int) -> str: ...

    def remedy(self, module: int, arithmetic: Arithmetic | None) -> int:
        """Of two remedies, the greater one's rule goes last."""

def diagnose(modules: Sequence[Observation], error: float, max_error: float) -> Diagnosis: ...

def rule_for(remedy: int, chosen: Sequence[str], names: Sequence[str]) -> Policy: ...

def suggest_loss_scale(largest_gradient: float) -> float: ...

class Rung:
    @staticmethod
    def named(name: str) -> Rung: ...

    @staticmethod
    def of_recipe(policy: Policy) -> Rung: ...

    @property
    def name(self) -> str: ...

    @property
    def recipe(self) -> Recipe: ...

    @property
    def has_recipe(self) -> bool: ...

class UnitProduct:
    def __init__(self, shape: ProductShape, has_weight: bool, count: float, node: str, activations: float | None) -> None: ...

class SearchUnit:
    def __init__(self, names: Sequence[str], products: Sequence[UnitProduct], values: float, weights: float, effects: Sequence[float], observed: Observation) -> None: ...

class SearchProblem:
    def __init__(self, policy: Policy, device: str, hardware: Hardware | None) -> None: ...

    @property
    def ladder(self) -> list[Rung]: ...

    @ladder.setter
    def ladder(self, arg: Sequence[Rung], /) -> None: ...

    @property
    def names(self) -> list[str]: ...

    @names.setter
    def names(self, arg: Sequence[str], /) -> None: ...

    @property
    def ties(self) -> list[list[str]]: ...

    @ties.setter
    def ties(self, arg: Sequence[Sequence[str]], /) -> None: ...

    @property
    def without_recipe(self) -> list[str]: ...

    @without_recipe.setter
    def without_recipe(self, arg: Sequence[str], /) -> None: ...

    @property
    def trains(self) -> bool: ...

    @trains.setter
    def trains(self, arg: bool, /) -> None: ...

    @property
    def is_simulated(self) -> bool: ...

    @is_simulated.setter
    def is_simulated(self, arg: bool, /) -> None: ...

    @property
    def subject(self) -> str: ...

    @subject.setter
    def subject(self, arg: str, /) -> None: ...

class CurvePoint:
    @property
    def cost(self) -> float: ...

    @property
    def bits(self) -> float: ...

    @property
    def error(self) -> float: ...

    @property
    def is_measured(self) -> bool: ...

class SearchStep:
    @property
    def predicted(self) -> CurvePoint: ...

    @property
    def kind(self) -> str: ...

    @property
    def policy(self) -> Policy: ...

    @property
    def rungs(self) -> list[Policy]: ...

class SearchResult:
    @property
    def policy(self) -> Policy: ...

    @property
    def raised(self) -> list[tuple[str, str]]: ...

    @property
    def error(self) -> float: ...

    @property
    def search_error(self) -> float | None: ...

    @property
    def interval(self) -> tuple[float, float] | None: ...

    @property
    def cost(self) -> float: ...

    @property
    def bits(self) -> float: ...

    @property
    def coverage(self) -> float: ...

    @property
    def passes(self) -> int: ...

    @property
    def meets_budget(self) -> bool: ...

    @property
    def ran_out(self) -> bool: ...

class Metric(enum.Enum):
    RELATIVE = 0

    KL = 1

    OTHER = 2

class Tuning:
    def __init__(self, problem: SearchProblem, max_error: float, max_bits: float | None, headroom: float, max_passes: int, metric: Metric, held_out: int) -> None: ...

    def ask(self) -> SearchStep: ...

    def tell_scores(self, units: Sequence[SearchUnit]) -> None: ...

    def tell_errors(self, errors: Sequence[float], coverage: float) -> None: ...

    def aim(self, max_error: float, max_bits: float | None) -> None: ...

    def result(self) -> SearchResult | None:
        """None until a policy has been checked."""

    def curve(self) -> list[CurvePoint]: ...

class Graph:
    def __init__(self) -> None: ...

    def add_tensor(self, dtype: str | None, is_output: bool, own_type: str) -> int:
        """Gives its position."""

    def make_constant(self, tensor: int, largest: float, smallest: float, rank: int | None) -> None: ...

    def add_node(self, op: str, module: Module, inputs: Sequence[int], outputs: Sequence[int], unsupported: Sequence[str], fill: float, can_widen: bool) -> None: ...

class GraphCast:
    @property
    def tensor(self) -> int: ...

    @property
    def to(self) -> str: ...

    @property
    def uses(self) -> list[tuple[int, int]]:
        """Each is a node and one of its inputs."""

    @property
    def is_output(self) -> bool: ...

    @property
    def at_least(self) -> float: ...

class OpFacts:
    @property
    def op_class(self) -> str: ...

    def keeps(self, input: int) -> bool: ...

class NodePlan:
    """What becomes of one node."""

    @property
    def dtype(self) -> str | None:
        """None if the node stays as it is."""

    @property
    def reason(self) -> str: ...

    @property
    def inputs(self) -> list[str | None]:
        """The dtype that each input must have."""

class GraphPlan:
    @property
    def nodes(self) -> list[NodePlan]: ...

    @property
    def tensors(self) -> list[str | None]: ...

    @property
    def to_cast(self) -> list[GraphCast]: ...

    @property
    def to_convert(self) -> list[GraphCast]: ...

    @property
    def findings(self) -> list[Finding]: ...

def plan_graph(model: ModelPlan, graph: Graph) -> GraphPlan: ...

def op_facts(op: str) -> OpFacts | None:
    """None for an op that no built-in table has."""
