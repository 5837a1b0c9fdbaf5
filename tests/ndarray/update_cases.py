"""Calls of the optimizer update operators. `tools/record_updates.py` makes them in MXNet, so this needs only NumPy."""

import numpy as np

COMMON = {"rescale_grad": 0.5, "clip_gradient": 0.4}
STEP = {"lr": 0.1, "wd": 0.2, **COMMON}
STEPS = {"lrs": [0.1, 0.3], "wds": [0.2, 0.05]}
BETAS = {"beta1": 0.7, "beta2": 0.8, "epsilon": 0.01}
BOUNDS = {"lower_bound": 0.1, "upper_bound": 1.5}


def arrays(kinds, seed=0):
    """An array for each letter: signed, half precision, positive, or one number."""
    random = np.random.RandomState(seed)
    makers = {
        "s": lambda: random.uniform(-1, 1, (2, 3)).astype("float32"),
        "h": lambda: random.uniform(-1, 1, (2, 3)).astype("float16"),
        "p": lambda: random.uniform(1, 2, (2, 3)).astype("float32"),
        "1": lambda: random.uniform(0.5, 2, 1).astype("float32"),
    }
    return [makers[kind]() for kind in kinds]


def pairs(kinds):
    return [list(pair) for pair in zip(arrays(kinds), arrays(kinds, 1), strict=True)]


SINGLE = {
    "sgd_update": (arrays("ss"), STEP),
    "sgd_mom_update": (arrays("sss"), {"momentum": 0.9, **STEP}),
    "nag_mom_update": (arrays("sss"), {"momentum": 0.9, **STEP}),
    "mp_sgd_update": (arrays("hhs"), STEP),
    "mp_sgd_mom_update": (arrays("hhss"), {"momentum": 0.9, **STEP}),
    "mp_nag_mom_update": (arrays("hhss"), {"momentum": 0.9, **STEP}),
    "signsgd_update": (arrays("ss"), STEP),
    "signum_update": (arrays("sss"), {"momentum": 0.6, "wd_lh": 0.3, **STEP}),
    "adam_update": (arrays("sssp"), STEP | BETAS),
    "rmsprop_update": (arrays("ssp"), {"gamma1": 0.7, "epsilon": 0.01, "clip_weights": 0.3, **STEP}),
    "rmspropalex_update": (arrays("sspss"), {"gamma1": 0.7, "gamma2": 0.6, "epsilon": 0.01, "clip_weights": 1, **STEP}),
    "ftrl_update": (arrays("sssp"), {"lamda1": 0.5, "beta": 0.7, **STEP}),
    "ftml_update": (arrays("sspps"), {"lr": 0.1, "t": 3, "wd": 0.2, "rescale_grad": 0.5, "clip_grad": 0.4, **BETAS}),
    "lamb_update_phase1": (arrays("sssp"), {"t": 3, "wd": 0.2, **COMMON, **BETAS}),
    "lamb_update_phase2": (arrays("ss11"), {"lr": 0.1, "upper_bound": 0.4}),
    "mp_lamb_update_phase1": (arrays("hhsps"), {"t": 3, "wd": 0.2, "bias_correction": False, **COMMON, **BETAS}),
    "mp_lamb_update_phase2": (arrays("hs11s"), {"lr": 0.1, "lower_bound": 3}),
    "multi_lars": ([x.ravel() for x in arrays("pppp")], {"eta": 0.1, "eps": 0.01, "rescale_grad": 0.5}),
    "contrib.adamw_update": (arrays("sssp1"), {"lr": 0.1, "eta": 0.7, "wd": 0.2, "clip_gradient": 0.4, **BETAS}),
    "contrib.mp_adamw_update": (arrays("hhsps1"), {"lr": 0.1, "eta": 0.7, "wd": 0.2}),
    "contrib.adabelief_update": (arrays("sssp1"), {"lr": 0.1, "eta": 0.7, "wd": 0.2, "clip_gradient": 0.4, **BETAS}),
    "contrib.mp_adabelief_update": (arrays("hhsps1"), {"lr": 0.1, "eta": 0.7, "wd": 0.2}),
}

# MXNet 1.9.1 decays `mom` by whatever the weight holds after the step, so its optimizers' way of calling is recorded.
IN_PLACE = {"nag_mom_update"}

GROUPED = {}
for name, kinds in {"sgd": "ss", "sgd_mom": "sss", "mp_sgd": "hhs", "mp_sgd_mom": "hhss"}.items():
    settings = {"num_weights": 2, **COMMON, **({"momentum": 0.9} if "mom" in name else {})}
    loaded = [np.array(numbers, "float32") for numbers in STEPS.values()]
    GROUPED[f"multi_{name}_update"] = (arrays(kinds * 2), settings | STEPS)
    GROUPED[f"preloaded_multi_{name}_update"] = (arrays(kinds * 2) + loaded, settings)
for form, kinds in {"multi": "sssp", "multi_mp": "hhsps"}.items():
    for name in ("adamw", "adabelief"):
        GROUPED[f"contrib.{form}_{name}_update"] = ([*pairs(kinds), 0.5], {"etas": [0.7, 1.0], **STEPS, **BETAS})
    lists = pairs(kinds)
    lists[4:] = [[weight.astype("float32") for weight in lists[0]] for _ in lists[4:]]
    for name in ("lamb", "lans"):
        GROUPED[f"contrib.{form}_{name}_update"] = (lists, {"step_count": [1, 3]} | STEPS | COMMON | BETAS | BOUNDS)


def run(nd, name):
    """A call's results, and then its arrays as it left them."""
    given, settings = (SINGLE | GROUPED)[name]
    inputs = []

    def convert(item):
        if isinstance(item, np.ndarray):
            inputs.append(nd.array(item, dtype=item.dtype))
            return inputs[-1]
        return list(map(convert, item)) if isinstance(item, list) else item

    function = getattr(nd.contrib if "." in name else nd, name.rpartition(".")[2])
    arguments = convert(given)
    if name in GROUPED:  # MXNet cannot run these without `out`
        settings = settings | {"out": [nd.zeros_like(inputs[0]) for _ in range(2)]}
    if name in IN_PLACE:
        settings = settings | {"out": inputs[0]}
    results = function(*arguments, **settings)
    return [x.asnumpy() for x in [*(results if isinstance(results, list) else [results]), *inputs]]
