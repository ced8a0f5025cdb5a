"""The papers' claims, each that one entry outperforms others on one metric."""

from dataclasses import dataclass

EPISODE_LENGTH, SUCCESS_RATE, COINS_COLLECTED = (
    "episode_len_mean",
    "success_rate",
    "coins_collected",
)


@dataclass(frozen=True)
class Claim:
    text: str
    tasks: tuple[str, ...]
    better: str
    worse: tuple[str, ...]
    metric: str


_PUBLISHED_TASKS = ("pp_v1", "pp_v0", "usar")
_GLC_BASELINES = ("LangGround", "IC3Net", "AEComm", "VQVIB", "NoComm")
_TOM_BASELINES = ("Proto", "AEComm", "LangGround", "SocialInfluence")
_GLC_ABLATIONS = ("glc_no_autoencoder", "glc_no_language", "glc_no_contrastive")
_TOM_BASELINE_ABLATION, _VISION_0, _LARGE_GRID = "lg_tom_baseline", ("pp_v0",), ("pp_10x10",)

CLAIMS = (
    Claim("GLC finishes soonest", _PUBLISHED_TASKS, "GLC", _GLC_BASELINES, EPISODE_LENGTH),
    Claim(
        "So it does on a large grid",
        _LARGE_GRID,
        "GLC",
        ("LangGround", "IC3Net", "NoComm"),
        EPISODE_LENGTH,
    ),
    Claim("GLC has the higher cosine", _PUBLISHED_TASKS, "GLC", ("LangGround",), "sentence_cosine"),
    Claim("GLC has the higher BLEU", _PUBLISHED_TASKS, "GLC", ("LangGround",), "bleu"),
    Claim("Each part of GLC saves steps", _VISION_0, "GLC", _GLC_ABLATIONS, EPISODE_LENGTH),
    Claim("Each part of GLC raises BLEU", _VISION_0, "GLC", _GLC_ABLATIONS, "bleu"),
    Claim(
        "A scheduled weight saves steps", _VISION_0, "GLC", ("glc_fixed_weights",), EPISODE_LENGTH
    ),
    Claim(
        "More grounding gives more success",
        _LARGE_GRID,
        "GLC",
        ("GLC, 25% grounded",),
        SUCCESS_RATE,
    ),
    Claim(
        "LG-ToM's success rate is highest", ("pp_v0", "usar"), "LGToM", _TOM_BASELINES, SUCCESS_RATE
    ),
    Claim(
        "LG-ToM collects most coins",
        ("coin",),
        "LGToM",
        (*_TOM_BASELINES, "InfoPG"),
        COINS_COLLECTED,
    ),
    Claim(
        "Rewarding a change in teammates' true beliefs raises success",
        _VISION_0,
        "lg_tom_intrinsic",
        (_TOM_BASELINE_ABLATION,),
        SUCCESS_RATE,
    ),
    Claim(
        "Learning to predict their true beliefs lowers it",
        _VISION_0,
        _TOM_BASELINE_ABLATION,
        ("lg_tom_tom", "lg_tom_tom_intrinsic"),
        SUCCESS_RATE,
    ),
    Claim(
        "Grounding in language raises it",
        _VISION_0,
        "lg_tom_ground_tom",
        (_TOM_BASELINE_ABLATION,),
        SUCCESS_RATE,
    ),
    Claim(
        "The counterfactual reward raises it further",
        _VISION_0,
        "LGToM",
        ("lg_tom_ground_tom",),
        SUCCESS_RATE,
    ),
)
