# A stage reruns when one of its params or deps changes. Deps list the code that it imports, less
# lmlab/process, which changes no result: tests/pipeline/test_graph.py holds them to that.

# Empty defaults, so that any of these blocks can be deleted from params.yaml.
vars:
  - ngrams: {}
    networks: {}
    pretrained: {}
    fine_tuned: {}
    mixtures: {}
    studies: {vocabulary: {}, orders: {}, position: {}, calibration: {}, routing: {}, collapse: {},
      angles: {}, extension: {}, needle: {}, rank: {}, decoding: {}}

stages:
  # First in the file, so DVC runs it first: a typo costs seconds, not a training run.
  validate:
    cmd: python -m stages.validate
    params: [params.yaml: ]
    deps: [stages/validate.py, src/lmlab/check_params.py]
    outs:
      # Neither git nor the cache has it, so an experiment's copy of the lab is always checked.
      - .validated: {cache: false}

  # The pins of the libraries that can change a result. Other pins rerun nothing further.
  pins:
    cmd: python -m stages.pins
    deps: [constraints.txt, stages/pins.py, src/lmlab/core]
    outs:
      - reports/pins: {cache: false}
      - reports/records/pins.json: {cache: false}

  corpus:
    cmd: python -m stages.corpus
    params: [corpus]
    deps: ["${corpus.path}", stages/corpus.py, src/lmlab/core, src/lmlab/corpus]
    outs:
      # DVC would empty the folder first, with any text of the user's that was put there.
      - data/raw: {persist: true}
      - data/records/corpus.json

  split:
    cmd: python -m stages.split
    params: [split]
    deps: [data/raw, stages/split.py, src/lmlab/core, src/lmlab/corpus]
    outs: [data/splits, data/records/split.json]

  tokenize:
    foreach: ${tokenizers}
    do:
      cmd: python -m stages.tokenize ${key}
      params: ["tokenizers.${key}"]
      deps: [data/splits, reports/pins/models.txt, stages/tokenize.py, src/lmlab/core,
        src/lmlab/tokenizers]
      outs: ["data/tokenizers/${key}", "data/records/tokenize-${key}.json"]

  count:
    foreach: ${ngrams}
    do:
      cmd: python -m stages.count ${key}
      params: ["ngrams.${key}"]
      deps: ["data/tokenizers/${item.tokenizer}", reports/pins/models.txt, stages/count.py,
        src/lmlab/core, src/lmlab/tokenizers, src/lmlab/ngram]
      outs: ["data/models/${key}"]

  train:
    foreach: ${networks}
    do:
      cmd: python -m stages.train ${key}
      params: ["networks.${key}", "recipes.${item.recipe}", runtime]
      deps: ["data/tokenizers/${item.tokenizer}", reports/pins/models.txt, stages/train.py,
        src/lmlab/core, src/lmlab/tokenizers, src/lmlab/nets, src/lmlab/training]
      outs: ["data/models/${key}", "data/training/${key}"]
      plots:
        - reports/curves/${key}.csv: {cache: false, x: step, y: train_bits}

  fetch:
    foreach: ${pretrained}
    do:
      cmd: python -m stages.fetch ${key}
      params: ["pretrained.${key}"]
      deps: [stages/fetch.py, src/lmlab/core, src/lmlab/tokenizers, src/lmlab/nets,
        src/lmlab/pretrained]
      outs: ["data/models/${key}"]

  # A block of its own, since a dep cannot be optional.
  tune:
    foreach: ${fine_tuned}
    do:
      cmd: python -m stages.train ${key} fine_tuned
      params: ["fine_tuned.${key}", runtime]
      deps: ["data/models/${item.train.init_from}", data/splits, reports/pins/models.txt,
        stages/train.py, src/lmlab/core, src/lmlab/tokenizers, src/lmlab/nets, src/lmlab/training]
      outs: ["data/models/${key}", "data/training/${key}"]
      plots:
        - reports/curves/${key}.csv: {cache: false, x: step, y: train_bits}

  mix:
    foreach: ${mixtures}
    do:
      cmd: python -m stages.mix ${key}
      params: ["mixtures.${key}", runtime]
      deps: ["data/models/${item.members[0]}", "data/models/${item.members[1]}", data/splits,
        reports/pins/models.txt, stages/mix.py, src/lmlab/core, src/lmlab/tokenizers,
        src/lmlab/ngram, src/lmlab/nets, src/lmlab/mixtures, src/lmlab/inference,
        src/lmlab/rope_scaling.py, src/lmlab/scoring]
      outs: ["data/models/${key}"]

  score:
    foreach: ${models}
    do:
      cmd: python -m stages.score ${item}
      params: [runtime]
      deps: ["data/models/${item}", data/splits, reports/pins/models.txt, stages/score.py,
        src/lmlab/core, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets, src/lmlab/mixtures,
        src/lmlab/inference, src/lmlab/rope_scaling.py, src/lmlab/scoring]
      outs: ["data/scores/${item}"]
      metrics:
        - reports/scores/${item}.json: {cache: false}

  # The studies of a model share this block. Of a study's folder, only measure.py is a dep.
  position:
    foreach: ${studies.position}
    do: &study
      vars: [kind: position]
      cmd: python -m stages.study ${kind} ${key}
      params: ["studies.${kind}.${key}", runtime]
      deps: ["data/models/${key}", data/splits, reports/pins/models.txt, stages/study.py,
        src/lmlab/core, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets, src/lmlab/mixtures,
        src/lmlab/inference, src/lmlab/rope_scaling.py, src/lmlab/scoring,
        src/lmlab/studies/subject.py, "src/lmlab/studies/${kind}/measure.py"]
      outs: ["data/studies/${kind}/${key}"]

  calibration:
    foreach: ${studies.calibration}
    do: {<<: *study, vars: [kind: calibration]}

  routing:
    foreach: ${studies.routing}
    do: {<<: *study, vars: [kind: routing]}

  needle:
    foreach: ${studies.needle}
    do: {<<: *study, vars: [kind: needle]}

  rank:
    foreach: ${studies.rank}
    do: {<<: *study, vars: [kind: rank]}

  # These read other data or run other code.
  extension:
    foreach: ${studies.extension}
    do:
      <<: *study
      vars: [kind: extension]
      deps: ["data/models/${key}", data/splits, reports/pins/models.txt, stages/study.py,
        src/lmlab/core, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets, src/lmlab/mixtures,
        src/lmlab/inference, src/lmlab/rope_scaling.py, src/lmlab/scoring, src/lmlab/training,
        src/lmlab/analysis/intervals.py, src/lmlab/studies/subject.py,
        src/lmlab/studies/extension/measure.py, src/lmlab/studies/extension/head.py]

  decoding:
    foreach: ${studies.decoding}
    do:
      <<: *study
      vars: [kind: decoding]
      deps: ["data/models/${key}", "data/training/${key}", data/splits, reports/pins/models.txt,
        stages/study.py, src/lmlab/core, src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/nets,
        src/lmlab/mixtures, src/lmlab/inference, src/lmlab/rope_scaling.py, src/lmlab/sampling,
        src/lmlab/analysis/words.py, src/lmlab/studies/subject.py,
        src/lmlab/studies/decoding/measure.py]

  vocabulary:
    foreach: ${studies.vocabulary}
    do:
      <<: *study
      vars: [kind: vocabulary]
      deps: [data/splits, reports/pins/models.txt, stages/study.py, src/lmlab/core,
        src/lmlab/tokenizers, src/lmlab/studies/vocabulary/measure.py]

  orders:
    foreach: ${studies.orders}
    do:
      <<: *study
      vars: [kind: orders]
      deps: ["data/tokenizers/${key}", reports/pins/models.txt, stages/study.py, src/lmlab/core,
        src/lmlab/tokenizers, src/lmlab/ngram, src/lmlab/scoring,
        src/lmlab/studies/orders/measure.py]

  collapse:
    foreach: ${studies.collapse}
    do:
      <<: *study
      vars: [kind: collapse]
      deps: [reports/pins/models.txt, stages/study.py, src/lmlab/core, src/lmlab/nets,
        src/lmlab/training/optimizers.py, src/lmlab/studies/collapse/measure.py]

  angles:
    foreach: ${studies.angles}
    do:
      <<: *study
      vars: [kind: angles]
      deps: [reports/pins/models.txt, stages/study.py, src/lmlab/core, src/lmlab/nets,
        src/lmlab/rope_scaling.py, src/lmlab/studies/angles/measure.py]

  results:
    cmd: python -m stages.results
    params: [params.yaml: ]
    deps: [data, reports/pins/analysis.txt, stages/results.py, src/lmlab/core,
      src/lmlab/tokenizers/chunks.py, src/lmlab/scoring/accuracy.py, src/lmlab/scoring/headline.py,
      src/lmlab/analysis, src/lmlab/comparisons, src/lmlab/results]
    metrics:
      - reports/metrics.json: {cache: false}
    outs:
      - reports/results.json: {cache: false}
      - reports/records/results.json: {cache: false}

  report:
    cmd: python -m stages.report
    deps: [reports/metrics.json, reports/results.json, claims.yaml, reports/pins/analysis.txt,
      stages/report.py, src/lmlab/core, src/lmlab/tokenizers/chunks.py, src/lmlab/analysis,
      src/lmlab/plotting.py, src/lmlab/studies, src/lmlab/comparisons, src/lmlab/results,
      src/lmlab/scoring/headline.py, src/lmlab/reporting]
    outs:
      - reports/README.md: {cache: false}
      - reports/records/report.json: {cache: false}
    plots:
      - reports/figures: {cache: false}
