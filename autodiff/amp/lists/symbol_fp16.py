"""The operators by their precision under float16. A change to a list holds for later policies."""

from autodiff.amp.lists import declared

FP16_FUNCS = declared.having("low")
FP32_FUNCS = declared.having("full")
WIDEST_TYPE_CASTS = declared.having("widest")
FP16_FP32_FUNCS = declared.having(None)
CONDITIONAL_FP32_FUNCS = declared.conditions()
LOSS_OUTPUT_FUNCTIONS = declared.losses()
