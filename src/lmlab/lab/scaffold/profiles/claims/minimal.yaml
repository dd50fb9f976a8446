# What the results must show; `lmlab check` fails otherwise. Once you have figures, bound them:
#   - {name: fast, metric: models.fast.bpc, max: 2.1, source: My first run}

claims:
  - name: fast beats Kneser-Ney
    ascending: [models.fast.bpc, models.kn6.bpc]
    source: Finding
  - name: Without its counts, fast is worse beyond noise
    metric: comparisons.counts.against.no-counts.verdict
    value: worse
    source: Finding
