Linear models from proportions
------------------------------

.. code-block:: console

    python -m benchmarks.proportions DATA_FOLDER

Figures are test accuracy / AUC, as means over three random bag assignments. Adult [Becker1996]_
has its standard split, with numeric columns standardised and the rest one-hot. Logistic
regression with all labels reaches .853 / .9055.

=============  =============  =============  =============
Adult          k=8            k=32           k=128
=============  =============  =============  =============
BagLikelihood  .853 / .9044   .850 / .8998   .841 / .8895
PropMatch      .852 / .9044   .849 / .9000   .837 / .8893
EasyLLP        .848 / .8995   .841 / .8867   .838 / .8784
DA             .851 / .9037   .843 / .8947   .801 / .8500
llp-learn      .842 / .8948   .716 / .6472   .629 / .4614
=============  =============  =============  =============

llp-learn 1.6.0 is its EM around logistic regression, untuned. It starts from each bag's majority, or
from random labels when no bag has a positive majority.

chem97 [Yang2002]_ has natural bags, and is scored on the same pupils' hidden
labels. MNIST [LeCun1998]_ has ten classes.

=================  =============  =========  ==========
Accuracy           BagLikelihood  llp-learn  All labels
=================  =============  =========  ==========
chem97, by school  .7774          .7769      .7773
chem97, by lea     .7774          .7764      .7773
MNIST, k=32        .9233                     .9260
=================  =============  =========  ==========

**The saddlepoint.** ``python -m benchmarks.saddlepoint`` compares the likelihood with the exact
recursion on simulated bags of 2 to 64, with and without the correction δ of :doc:`methods`. It also
fits a true slope of 1.5 from a million rows, without a penalty.

=======  =====================  ==========  ====  ====  ====
δ        RMS error of the loss  Slope, k=2  k=4   k=8   k=16
=======  =====================  ==========  ====  ====  ====
without  0.068                  1.33        1.21  1.30  1.40
with     0.006                  1.49        1.50  1.53  1.51
=======  =====================  ==========  ====  ====  ====
