Speed and memory
----------------

.. code-block:: console

    python -m benchmarks.speed DATA_FOLDER --sets adult float64 float32 --others
    python -m benchmarks.speed DATA_FOLDER --sets mnist sparse --others --l2 10

Fits are on bags of 32, whose rows are scattered. Times are ratios to
``LogisticRegression(max_iter=1000)`` given all labels, as medians of three to seven alternating runs,
on both cores of an otherwise idle machine. Memory is the peak that a fit allocates, over the size of
``X``. The Gaussian data is 1,024,000 × 100. The sparse data is 1,000,000 × 2¹⁸, with 30 entries a
row, in columns whose frequency is inverse to their rank.

=================  ===========  ====  ===========  ======  ========  ==========
BagLikelihood on   Baseline, s  Fit   Predictions  Memory  Accuracy  Baseline's
=================  ===========  ====  ===========  ======  ========  ==========
Adult              0.82         0.18  0.92         0.20    .851      .853
Gaussian, float64  1.16         1.43  0.92         0.20    .771      .772
Gaussian, float32  0.83         1.60  0.93         0.28    .771      .772
Sparse, ``l2=10``  134          0.05  0.88         2.58    .683      .707
Sparse             134          0.04  0.87                 .679      .707
MNIST              30.7         0.82  1.05                 .922      .926
=================  ===========  ====  ===========  ======  ========  ==========

The Gaussian fits are slower than the baseline because a pass over bags must also solve for each
bag's λ, which takes about as long as its two products with ``X``. The baseline converges slowly on
the sparse data, which flatters those ratios. Memory there was measured only with ``l2`` given.

The other estimators were each timed once. Cells are the fit's ratio, and the accuracy. EasyLLP and
DA spend most of their time cross-validating the penalty, and NoisyLabel finding the rates. On the
last two sets they are spared that, with an untuned ``l2=10`` (320 for EasyLLP) and rates of 0.05.

=================  ===========  ===========  ===========  ===========
Data               PropMatch    EasyLLP      DA           NoisyLabel
=================  ===========  ===========  ===========  ===========
Adult              0.13 / .850  2.62 / .843  13.6 / .844  1.38 / .851
Gaussian, float64  1.65 / .771  15.5 / .770  51.0 / .769  15.9 / .771
Gaussian, float32  1.57 / .771  17.1 / .770  61.5 / .769  19.9 / .771
Sparse             0.04 / .677  0.01 / .678  0.13 / .673  0.06 / .684
MNIST              0.40 / .924  0.34 / .832  1.13 / .925  0.48 / .926
=================  ===========  ===========  ===========  ===========

llp-learn's ratio on Adult is 1.56 (``python -m benchmarks.proportions DATA_FOLDER --parts time``).

**Scaling.** In ``python -m benchmarks.scaling``, ten times the Gaussian rows take 5.5 times the time
and 10.8 times the memory. The time grows so little because only the larger fit starts on an eighth
of its bags. On ten million rows, ``bag_targets`` takes 0.7 s and all five splits of ``BagKFold``
4.6 s, where ``np.unique`` of the ids takes 2.9 s. The cost of a pass, over that with bags of
100,000, is:

=============  ====  ====  ======================================
Objective      k=32  k=8   Half the rows in one bag, the rest k=8
=============  ====  ====  ======================================
BagLikelihood  1.24  1.35  1.31
PropMatch      1.12  1.11  1.10
EasyLLP        1.16  1.35  1.16
DA             1.05  1.05  1.08
=============  ====  ====  ======================================
