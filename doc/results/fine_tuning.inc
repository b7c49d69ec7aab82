Fine-tuning in PyTorch
----------------------

``python -m benchmarks.fine_tuning DATA_FOLDER --cpu-time`` needs the ``torch`` extra and
``transformers``. It sorts questions into the six classes of TREC (Li and Roth, 2002), with the encoder
``sentence-transformers/all-MiniLM-L6-v2``. It trains on 5,033 questions in random bags of k, and tests
on the standard 500.

Each loss first fits a ``Linear`` head to the frozen embeddings. The head and the encoder's six layers,
but not its token embeddings, are then trained with ``BagLoss`` for two epochs. All runs use AdamW at a
rate of 5e-5 with warm-up and linear decay, batches of 64 rows, and at most 16 tokens. These settings
were not searched. **Each row is one seed**, and an accuracy has a standard error of .01 to .02, so at
k=16 the two fine-tuned losses cannot be told apart.

==  ===================  ======  ========  ==========  ========  ===============
k   Loss                 Frozen  Log loss  Fine-tuned  Log loss  Share of a step
==  ===================  ======  ========  ==========  ========  ===============
16  likelihood           .886    0.37      .960        0.14      0.6%
16  proportion matching  .858    0.45      .952        0.17      0.1%
64  likelihood           .826    0.51      .928        0.22      0.4%
64  proportion matching  .724    0.84      .858        0.52      0.1%
1   all the labels       .910    0.30      .964        0.12      0.1%
==  ===================  ======  ========  ==========  ========  ===============

"Frozen" and "Fine-tuned" are accuracies. The last column is the time of the loss and its gradient,
over that of a whole step, which took 0.9 s on one CPU thread with PyTorch 2.13. The likelihood's 4 to
5 ms would be a far larger share of a step on a GPU, where it has not been measured.
