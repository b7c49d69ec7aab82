Several reports, withheld counts and pools
------------------------------------------

``python -m benchmarks.reports DATA_FOLDER`` publishes totals of Adult's training rows by each column,
or by each pair with Gaussian noise. Numbers are cut at their deciles. With all labels, logistic
regression reaches .9055.

==============  =====  ============  ========  =================
Adult's tables  Noise  Model         Test AUC  Processor seconds
==============  =====  ============  ========  =================
14 one-way      0      Linear        0.9058    8
14 one-way      0      Smooth        0.9161    18
14 one-way      0      BoostedTrees  0.9180    41
91 two-way      10     Linear        0.9055    28
91 two-way      10     Smooth        0.9143    48
91 two-way      10     BoostedTrees  0.9160    48
==============  =====  ============  ========  =================

10,000 of Criteo Labs' ad displays, with reports on five fields, as means over three 70/30 splits:

========  ==================  ============  ==========
Criteo    Best single report  Five reports  All labels
========  ==================  ============  ==========
Test AUC  0.7118              0.7278        0.7487
========  ==================  ============  ==========

The cost of a linear fit, and simulations:

=========  =======  ==========================  ==============
Rows       Reports  µs for each row and report  Bytes for each
=========  =======  ==========================  ==============
100,000    4        5.94                        162
1,000,000  4        9.96                        159
1,000,000  16       6.63                        127
=========  =======  ==========================  ==============

=============================================  ==============
Simulation                                     Result
=============================================  ==============
62% of counts withheld: fitted over true rate  0.984 to 1.018
Pools of five: largest bias of a coefficient   0.007
Pools of five: coverage of 95% intervals       95.7%
=============================================  ==============
