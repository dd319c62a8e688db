"""`mixprec audit`, `tune` and `export`: the commands that run a model."""

COMMANDS = {
    "audit": "Find where a model loses precision under a policy, which is float16 by default.",
    "tune": "Write the cheapest policy file that keeps a model within a budget.",
    "export": "Write a model as a checkpoint or an ONNX file. Without --policy it is tuned first.",
}
