import os
import sys

from benchmarks.harness import THREADS
from lmlab.core.threads import spin_briefly

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "RAYON_NUM_THREADS"], str(THREADS))
spin_briefly()

# Only now, since the libraries read those settings when they load.
from benchmarks import (  # noqa: E402
    networks,
    optimizers,
    pairs,
    pretrained,
    records,
    rows,
    samples,
    scale,
    sentences,
    text,
    verdicts,
    workers,
)

ALL = {
    benchmark.__name__: benchmark
    for benchmark in (
        networks.products,
        networks.step,
        optimizers.optimizers,
        networks.moe,
        networks.scoring,
        networks.sampling,
        samples.samples,
        pretrained.pretrained_scoring,
        pretrained.pretrained_megabyte,
        pretrained.pretrained_sampling,
        pairs.pairs,
        text.ngram,
        text.ngram_scoring,
        sentences.sentences,
        rows.rows,
        text.bpe,
        records.commands,
        records.records,
        scale.scale,
        scale.large,
        verdicts.verdicts,
        verdicts.inert,
        workers.workers,
    )
}

if unknown := set(sys.argv[1:]) - set(ALL):
    sys.exit(f"error: no benchmark {', '.join(unknown)}; there are {', '.join(ALL)}")
print("Each line: median time, that time over the first line's, peak memory, rate.")
for name in sys.argv[1:] or [name for name in ALL if name not in ("scale", "large", "inert")]:
    ALL[name]()
