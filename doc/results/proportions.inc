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
BagLikelihood  .853 / .9046   .850 / .9004   .845 / .8937
PropMatch      .852 / .9045   .849 / .9001   .841 / .8927
EasyLLP        .849 / .9007   .843 / .8898   .838 / .8799
DA             .852 / .9032   .849 / .8955   .843 / .8906
llp-learn      .842 / .8948   .716 / .6472   .629 / .4611
=============  =============  =============  =============

llp-learn 1.6.0 is its EM around logistic regression, untuned. It starts from each bag's majority, or
from random labels when no bag has a positive majority.

chem97 [Yang2002]_ has natural bags, and is scored on the same pupils' hidden
labels. MNIST [LeCun1998]_ has ten classes.

=================  =============  =========  ==========
Accuracy           BagLikelihood  llp-learn  All labels
=================  =============  =========  ==========
chem97, by school  .7784          .7769      .7773
chem97, by lea     .7781          .7764      .7773
MNIST, k=32        .9244                     .9262
=================  =============  =========  ==========

**The saddlepoint.** ``python -m benchmarks.saddlepoint`` compares the likelihood with the exact
recursion on simulated bags of 2 to 64, with and without the correction δ of :doc:`methods`. It also
fits a true slope of 1.5 from a million rows, without a penalty.

=======  =====================  ==========  ====  ====  ====
δ        RMS error of the loss  Slope, k=2  k=4   k=8   k=16
=======  =====================  ==========  ====  ====  ====
without  0.068                  1.33        1.21  1.30  1.40
with     0.006                  1.50        1.50  1.53  1.51
=======  =====================  ==========  ====  ====  ====
