.. _regression_results:

Sums and means
--------------

``python -m benchmarks.regression DATA_FOLDER`` gives these three tables. The first hides the outcome of
four tables in ``totals/``, and keeps its total in natural bags, or in random bags of 32. It shows the R²
of the hidden values, or for claims their Poisson D². The tables are house values by map square (Pace and
Barry, 1997), chemistry scores by school [Yang2002]_, motor claims by postcode (``beMTPL97``, of the R
package CASdatasets) and California's schools by district (of the R package survey).

==========  =======  ==============  ======  ======  ============
Table       Bags     Ridge on means  Linear  Smooth  BoostedTrees
==========  =======  ==============  ======  ======  ============
california  natural  0.449           0.561   0.624   0.623
california  random   0.639           0.634   0.709   0.742
chem97      natural  0.461           0.449   0.465   0.465
chem97      random   0.457           0.450   0.469   0.469
claims      natural  -0.136          -0.033  -0.029  0.011
claims      random   0.024           0.025   0.027   0.026
schools     natural  0.822           0.828   0.834   0.838
schools     random   0.824           0.829   0.829   0.829
==========  =======  ==============  ======  ======  ============

``hillstrom.csv.gz`` has the 64,000 customers of Kevin Hillstrom's MineThatData challenge of 2008. Their
mean ``spend`` is $1.05, and nearly all spend nothing. A linear Poisson model is fitted to half of them,
from totals by each of eight fields or by each pair, and predicts the other half, both ways round. The
columns are the Poisson D², the real mean spend of the fifth that it ranks highest, the gain that it
predicts from the men's e-mail, and its correlation with the fit to all the values. In the randomised
trial itself, that e-mail gained $0.77.

=======================  ===========  =============  ================  ===========
Fitted to                Held-out D²  Best fifth, $  E-mail's gain, $  Correlation
=======================  ===========  =============  ================  ===========
All the values           0.0081       1.53           0.65              1.00
8 one-way reports        0.0071       1.38           0.63              0.98
28 two-way reports       0.0076       1.39           0.62              0.99
The same, noise of $500  0.0079       1.38           0.50              0.95
=======================  ===========  =============  ================  ===========

The time of ``Linear`` on a million rows of 100 features in bags of 32, on one thread, as a ratio to that
of scikit-learn given all the values:

========  ================  =====================  =====
Family    Baseline          Its processor seconds  Ratio
========  ================  =====================  =====
gaussian  Ridge             1.15                   0.52
poisson   PoissonRegressor  0.96                   1.28
========  ================  =====================  =====
