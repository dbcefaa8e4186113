"""Random namelist input for the variables of namelist_reader.f90."""

REFERENCE = """\
&namrun
   nn_it000 = 1, nn_list = 6*0, ln_rstart = .true., ln_list = T, F, T, cn_exp = 'ref', cn_list = 'a', 'b', 'c'
/
&namrun_dom
   rn_Dt = 5400, rn_list = 4*0.5, sn_cfctl%l_runstat = .true., sn_cfctl%procmin = 3
   sn_tem = 'old', -1, 'votemper', .true., .true., 'yearly', 'w', 'v', 'l'
/
"""
COMPONENTS = {"clname": str, "freqh": float, "clvar": str, "ln_tint": bool, "ln_clim": bool}
COMPONENTS |= dict.fromkeys(("clftyp", "wname", "vcomp", "lname"), str)
# In the order of the reader's output.
ELEMENT_TYPES = {
    "namrun.nn_it000": [int],
    "namrun.nn_list": [int] * 6,
    "namrun.ln_rstart": [bool],
    "namrun.ln_list": [bool] * 3,
    "namrun.cn_exp": [str],
    "namrun.cn_list": [str] * 3,
    "namrun_dom.rn_dt": [float],
    "namrun_dom.rn_list": [float] * 4,
    "namrun_dom.sn_tem": list(COMPONENTS.values()),
    "namrun_dom.sn_cfctl%l_runstat": [bool],
    "namrun_dom.sn_cfctl%procmin": [int],
}
LITERALS = {
    int: ["0", "7", "-12", "+3", "010101", "2147483647"],
    float: ["3600", "3600.", "-.5", "+1.5e3", "1.E-3", "2d2", "1.5D+01", "1+2", "2.5-3", "1q2", "0.1"],
    bool: [".true.", ".FALSE.", "T", "f", ".t.", ".F", ".false", ".True", "true", "False", ".flase."],
    str: [
        "'a'",
        '"b c"',
        "''",
        "'it''s'",
        '"it\'s"',
        "'a/b, c=d'",
        "' x  '",
        '"say ""x"""',
        "'R&D $x'",
        "'é'",
    ],
}
QUESTIONABLE_LITERALS = [
    *("NPROC_X", "FIRST_STEP", "TEMPLATE", "abc", "1.", "1.5", "1,5", "1/3", "1e", "1._wp", ".", "+", "nan"),
    *("99999999999", "1e999", "0*1", "2*", "3*1", "'open", "'a'b", "'a!b'", "'a\nb'", "'.true.'", "yes", "0"),
    *(
        "${x}",
        "1;",
        "=",
        ",",
        ", ,",
        "1&end",
        "T&end",
        "# c\n",
        "\u22121",
        "\u201ca\u201d",
        "\u00a0",
        "./dir",
    ),
    *("\n,", ", ! c\n", " ! c\n,", ",\n,", "! c\n", "1" + " " * 260 + "2", "'&namrun_dom rn_Dt=1 /'"),
]
_VALUE_SEPARATORS = [",", ", ", " , ", " ", "\t", ",\n  ", "\n ", " ! it's 1/2\n ", ",\n! &namrun /\n "]
_ASSIGNMENT_SEPARATORS = [", ", " ", "\n", ",\n", " ! it's\n", ", ! a = b\n", "\n\n!\n  "]
_FREE_TEXT = [
    "",
    "",
    "it's R&D text\n",
    "! &namrun nn_it000 = 9 /\n",
    "&namother x = 1 /\n",
    "nn_it000 = 9\n",
]


def generate_namelist(rng, fault_rate):
    """Return the text of a namelist_cfg, which is valid if `fault_rate` is 0."""
    groups = [group for group in ("namrun", "namrun_dom") for _ in range(rng.choice([1, 1, 1, 2]))]
    rng.shuffle(groups)
    markers = {group: _vary_case(rng, rng.choice("&&&$") + group) for group in sorted(set(groups))}
    text = ""
    for group in groups:
        marker = _vary_case(rng, markers[group]) if rng.random() < fault_rate else markers[group]
        text += rng.choice(_FREE_TEXT) + rng.choice(["", "  "]) + marker + rng.choice([" ", "\n", "! c\n"])
        keys = [key for key in ELEMENT_TYPES if key.startswith(f"{group}.")]
        for key in rng.choices(keys, k=rng.randrange(5)):
            text += _generate_assignment(rng, key, fault_rate) + rng.choice(_ASSIGNMENT_SEPARATORS)
        terminator = rng.choice(["/", "/", "/ text", "&end", "$END"]) + rng.choice(["\n", "\n", " "])
        text += "" if rng.random() < fault_rate / 4 else terminator
    return text


def _generate_assignment(rng, key, fault_rate):
    target, types = _choose_target(rng, key)
    types = types[: rng.randint(1, len(types))]
    text, separator = "", ""
    while types:
        count = rng.randint(1, len(types)) if "list" in key and rng.random() < 0.3 else 1
        literal = rng.choice(LITERALS[types[0]])
        if rng.random() < fault_rate:
            literal = rng.choice([*QUESTIONABLE_LITERALS, *LITERALS[rng.choice(list(LITERALS))]])
        text += separator
        if rng.random() < 0.15 and count == 1 and separator in ("", ",", ", ", " , "):
            separator = ","  # a null value
        else:
            repeat_count = f"{count}*" if count > 1 or rng.random() < 0.05 else ""
            text += repeat_count + ("" if repeat_count and rng.random() < 0.3 else literal)
            separator = rng.choice(_VALUE_SEPARATORS)
            if literal in ("true", "False") and separator.startswith(" !") and not fault_rate:
                separator = "\n"  # gfortran would insert a null value
        types = types[count:]
    if rng.random() < fault_rate:
        target += rng.choice(["(1)", "%x", " (2)", " % clname"])
    return _vary_case(rng, target) + rng.choice(["=", " = ", "\t=  "]) + text


def _choose_target(rng, key):
    """Return a designator in the variable `key`, and the types of the elements that it designates."""
    name, types = key.partition(".")[2], ELEMENT_TYPES[key]
    if len(types) == 1 or rng.random() < 0.4:
        return name, types
    if name == "sn_tem":
        component = rng.choice(list(COMPONENTS))
        return f"{name}%{component}", [COMPONENTS[component]]
    first, last = sorted(rng.choices(range(1, len(types) + 1), k=2))
    counts = {
        f"{first}": len(types) - first + 1,
        f" {first} ": 1,
        ":": len(types),
        f"{first}:": len(types) - first + 1,
        f":{last}": last,
        f"{first}:{last}": last - first + 1,
        f"{first}:{last}:2": (last - first) // 2 + 1,
        f"{last}:{first}:-1": last - first + 1,
    }
    subscript = rng.choice(list(counts))
    return f"{name}({subscript})", types[: counts[subscript]]


def _vary_case(rng, text):
    return rng.choice([text, text, text.upper(), text.title()])
