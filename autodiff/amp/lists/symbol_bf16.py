"""The operators by their precision under bfloat16. A change to a list holds for later policies."""

from autodiff.amp.lists import declared

BF16_FUNCS = declared.having("low")
FP32_FUNCS = declared.having("full")
WIDEST_TYPE_CASTS = declared.having("widest")
BF16_FP32_FUNCS = declared.having(None)
CONDITIONAL_FP32_FUNCS = declared.conditions()
LOSS_OUTPUT_FUNCTIONS = declared.losses()
BF16_USE_FP32_PARAMS = {
    name: ["", "gamma", "beta", "moving_mean", "moving_var"] for name in ("BatchNormWithReLU", "BatchNorm")
}
