Several reports, withheld counts and pools
------------------------------------------

``python -m benchmarks.reports DATA_FOLDER`` publishes totals of Adult's training rows by each column,
or by each pair with Gaussian noise. Numbers are cut at their deciles. With all labels, logistic
regression reaches .9055.

==============  =====  ============  ========  =================
Adult's tables  Noise  Model         Test AUC  Processor seconds
==============  =====  ============  ========  =================
14 one-way      0      Linear        0.9057    1
14 one-way      0      Smooth        0.9162    4
14 one-way      0      BoostedTrees  0.9182    8
91 two-way      10     Linear        0.9056    2
91 two-way      10     Smooth        0.9139    7
91 two-way      10     BoostedTrees  0.9169    13
==============  =====  ============  ========  =================

10,000 of Criteo Labs' ad displays, with reports on five fields, as means over three 70/30 splits:

========  ==================  ============  ==========
Criteo    Best single report  Five reports  All labels
========  ==================  ============  ==========
Test AUC  0.7111              0.7291        0.7485
========  ==================  ============  ==========

With a report on each of its 39 columns, and noise of deviation 2.8, ``Smooth`` fits the raw table of
one such split in 5 processor seconds, and reaches a test AUC of 0.7415.

Simulated ad impressions have ten fields of 4 to 100,000 levels, a conversion rate of 1%, and twenty
reports with Laplace noise. The processor seconds include making the targets, on one thread. The ratio
is to ``LogisticRegression`` with all the labels, and the peak is what the fit allocates.

=========  =======  =====  =======  =====  ===========
Rows       Seconds  Ratio  Peak MB  AUC    With labels
=========  =======  =====  =======  =====  ===========
100,000    1.1      5.9    91       0.656  0.666
1,000,000  7.5      8.6    469      0.704  0.691
=========  =======  =====  =======  =====  ===========

Withheld counts, over 10 simulations of 20,000 rows, and pools, over 100:

=============================================  ==============
Simulation                                     Result
=============================================  ==============
62% of counts withheld: fitted over true rate  0.984 to 1.018
Pools of five: largest bias of a coefficient   0.007
Pools of five: coverage of 95% intervals       96.0%
=============================================  ==============

Array testing of 4,800 samples, with retests where a positive row meets a positive column. Tests have a
sensitivity of 0.9 and a specificity of 0.97. These are means over 50 simulations, whose true slope is 1.

========  ==========  ======  =====  ============
Plates    Prevalence  Fitted  Slope  Its coverage
========  ==========  ======  =====  ============
4 by 4    10.55%      10.56%  1.011  94%
10 by 10  2.86%       2.85%   0.991  100%
========  ==========  ======  =====  ============

The time of a fit with bounds, over that with exact counts, on 50,000 simulated rows of ten features.
*Steepness* is the deviation of the rows' logits, and *effect* that of the bags' random intercept.

====  ==========  =========  ======  ===================  ===================  ==========  ==================
Size  Mean count  Steepness  Effect  Lower half withheld  Upper half withheld  Bands of 5  Noisy, thresholded
====  ==========  =========  ======  ===================  ===================  ==========  ==================
16    5           1          0       1.5                  2.8                  2.2         2.5
100   5           1          0       1.2                  2.6                  1.4         1.7
100   50          1          0       2.1                  2.3                  2.2         2.3
60    30          8          0       2.5                  2.3                  3.3         2.2
1000  71          1          0       1.7                  2.3                  1.4         2.3
100   5           1          0.5     2.8                  0.8                  3.8         0.9
100   51          1          0.5     4.0                  2.2                  3.4         1.6
====  ==========  =========  ======  ===================  ===================  ==========  ==================
