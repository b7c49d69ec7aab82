Boosted trees and real aggregates
---------------------------------

``python -m benchmarks.aggregates DATA_FOLDER`` fits ``BagLikelihoodClassifier`` with default
settings. ``--only`` picks one part: accuracy, rare, census or timing. These runs used one thread
of a two-core machine that was busy with other work, so times are processor time.

**Accuracy.** Test AUC over three draws of random bags. Adult (Becker and Kohavi 1996) has its
standard split. Of the 51,011 Higgs events (Baldi, Sadowski and Whiteson 2014), a quarter is held
out. The trees' defaults were compared on the training rows of these two sets and on simulated
data.

=======================================  ========  ========  ======  ======
Data and model                           Bag size  Mean AUC  Lowest  Target
=======================================  ========  ========  ======  ======
Adult, raw table, trees                  8         0.9205    0.9202  0.917
Adult, raw table, trees                  32        0.9084    0.9063  0.9055
Higgs subset, trees                      8         0.7737    0.7719  0.755
Adult, linear, Laplace noise of scale 2  32        0.8891    0.8879  0.880
=======================================  ========  ========  ======  ======

**Census.** 20 million simulated people in 2,000 rows and 100 districts. Age and education
interact, which the linear model cannot fit. "District effects" is the standard deviation of an
unseen shift in each district's logits. The error is that of a group's rate, averaged over people.

======  ================  ===============  ===========
Model   District effects  Error in points  CPU seconds
======  ================  ===============  ===========
Linear  0                 4.0              0.02
Trees   0                 0.4              11.05
Linear  0.3               4.8              0.02
Trees   0.3               4.3              0.46
======  ================  ===============  ===========
