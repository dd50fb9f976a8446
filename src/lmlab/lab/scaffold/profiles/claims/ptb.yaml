# What the results must show; `lmlab check` fails otherwise.

corpora:
  ptb: fcea919f6cf83f35d4d00c6cbf08040d13d4155226340912e2fef9c9c4102cbf  # of the training text

claims:
  - name: The 5-gram's test perplexity
    metric: models.kn5-word.word_perplexity_test
    value: 141.2
    tolerance: 0.5
    source: Published for this corpus
    corpus: ptb
  - name: Words in the test text, line ends included
    metric: models.kn5-word.texts.test.words
    value: 82430
    source: Published for this corpus
    corpus: ptb
  - name: Words in the vocabulary
    metric: models.kn5-word.vocab_size
    value: 10000
    source: Published for this corpus
    corpus: ptb
  - name: fast's test perplexity
    metric: models.fast.word_perplexity_test
    max: 105
    source: Finding
    corpus: ptb
  - name: best, with its cache, passes the large LSTM
    metric: models.best.word_perplexity_test
    max: 78.4
    source: Zaremba et al. (2014)
    corpus: ptb
  - name: best-long, with its cache
    metric: models.best-long.word_perplexity_test
    max: 68
    source: This project's target
    corpus: ptb
  - name: best-long beats best
    ascending: [models.best-long.word_perplexity_test, models.best.word_perplexity_test]
    source: Finding
    corpus: ptb
  - name: best beats the 5-gram
    ascending: [models.best.word_perplexity_test, models.kn5-word.word_perplexity_test]
    source: Finding
    corpus: ptb
