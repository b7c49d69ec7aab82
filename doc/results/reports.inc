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
14 one-way      0      BoostedTrees  0.9183    8
91 two-way      10     Linear        0.9056    3
91 two-way      10     Smooth        0.9139    6
91 two-way      10     BoostedTrees  0.9169    12
==============  =====  ============  ========  =================

10,000 of Criteo Labs' ad displays, with reports on five fields, as means over three 70/30 splits:

========  ==================  ============  ==========
Criteo    Best single report  Five reports  All labels
========  ==================  ============  ==========
Test AUC  0.7111              0.7291        0.7485
========  ==================  ============  ==========

With a report on each of its 39 columns, and noise of deviation 2.8, ``Smooth`` fits the raw table of
one such split in 4 processor seconds, and reaches a test AUC of 0.7413.

Simulations:

=============================================  ==============
Simulation                                     Result
=============================================  ==============
62% of counts withheld: fitted over true rate  0.984 to 1.018
Pools of five: largest bias of a coefficient   0.007
Pools of five: coverage of 95% intervals       95.7%
=============================================  ==============
