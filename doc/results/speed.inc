Speed and memory
----------------

.. code-block:: console

    python -m benchmarks.speed DATA_FOLDER --sets float64 adult

Default fits are on bags of 32, whose rows are scattered. Times are ratios to
``LogisticRegression(max_iter=1000)`` given all labels, as medians of alternating runs on both cores
of an otherwise idle machine. Memory is the peak that a fit allocates. "float64" is 1,024,000 × 100
Gaussian features, and "flipped" has 30% and 10% of its labels flipped.

===================  ====  ========  ==========
float64              Time  Accuracy  Memory / X
===================  ====  ========  ==========
Baseline, 1.11 s     1     0.772
BagLikelihood        1.42  0.771     0.30
PropMatch            1.31  0.771     0.30
EasyLLP              1.64  0.770     0.20
DA                   6.52  0.770     0.20
NoisyLabel           3.00  0.771     0.30
NoisyLabel, flipped  3.80  0.770     0.30
===================  ====  ========  ==========

================  ====  ========  ==========
adult             Time  Accuracy  Memory / X
================  ====  ========  ==========
Baseline, 0.98 s  1     0.853
BagLikelihood     0.19  0.851
PropMatch         0.13  0.849
EasyLLP           0.45  0.846
DA                1.29  0.851
NoisyLabel        1.56  0.851
================  ====  ========  ==========

A pass over bags must also solve for each bag's λ, which takes about as long as its two products with
``X``. In bags of 10, the likelihood takes 3.4 times as long as PropMatch with 10 classes, and 1.1
times with 100
(``python -m benchmarks.many_classes``).

llp-learn's ratio on Adult is 1.87 (``python -m benchmarks.proportions DATA_FOLDER --parts time``).

**Scaling.** In ``python -m benchmarks.scaling``, ten times the Gaussian rows take 5.5 times the time
and 17.7 times the extra memory, which is 0.16 and then 0.28 of ``X``. The time grows so little because
only the larger fit starts on an eighth of its bags. On ten million rows, ``bag_targets`` takes 1.1 s and
all five splits of ``BagKFold`` 1.8 s, where ``np.unique`` of the ids takes 1.5 s. The cost of a pass,
over that with bags of 100,000, is:

=============  ====  ====  ======================================
Objective      k=32  k=8   Half the rows in one bag, the rest k=8
=============  ====  ====  ======================================
BagLikelihood  1.07  1.53  1.38
PropMatch      1.01  1.02  1.11
EasyLLP        1.01  1.04  1.13
DA             1.01  1.06  1.27
=============  ====  ====  ======================================
