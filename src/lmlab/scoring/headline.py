"""The figures that `dvc metrics` shows."""

from lmlab.core.files import Json

HEADLINE = ("bpc", "bpc_windows", "bpc_test", "word_perplexity", "word_perplexity_test")


def headline(summary: Json) -> Json:
    """Those that apply to a model. Seven digits are all that fp32 arithmetic supports."""
    return {key: float(f"{summary[key]:.7g}") for key in HEADLINE if key in summary}
