Real aggregates
---------------

``python -m benchmarks.aggregates DATA_FOLDER`` fits ``BagLikelihoodClassifier`` with default
settings. ``--only`` picks one part: accuracy, rare, census or timing. Times are processor time, on
one thread.

**Accuracy.** Test AUC over three draws of random bags. Adult [Becker1996]_ has its standard
split.

=======================================  ========  ========  ======
Data and model                           Bag size  Mean AUC  Lowest
=======================================  ========  ========  ======
Adult, linear, Laplace noise of scale 2  32        0.8914    0.8910
=======================================  ========  ========  ======

**Census.** 20 million simulated people in 2,000 rows and 100 districts. Age and education
interact, which the linear model cannot fit. "District effects" is the standard deviation of an
unseen shift in each district's logits. The error is that of a group's rate, averaged over people.

======  ================  ===============  ===========
Model   District effects  Error in points  CPU seconds
======  ================  ===============  ===========
Linear  0                 4.0              0.11
Trees   0                 1.4              17.09
Linear  0.3               4.2              0.11
Trees   0.3               3.9              0.72
======  ================  ===============  ===========

**Rare events.** 400,000 simulated clicks in bags of 1,000, with five fields hashed to 65,536
columns, tested on 200,000 new ones. "Noise" is the scale of Laplace noise on the counts. At 0.1%
there are about 400 events, which alone leaves the rate uncertain by 5%. The true model is linear.
So few events in random bags tell almost nothing about rows, and that AUC is chance.

======  ====  =========  =====  ===========  ====  ==============
Model   Rate  Bags       Noise  Zero counts  AUC   Predicted/true
======  ====  =========  =====  ===========  ====  ==============
Linear  0.1%  random     0      38%          0.48  0.888
Linear  0.1%  campaigns  0      48%          0.75  0.920
Linear  0.5%  campaigns  2      8%           0.75  1.030
Trees   0.1%  campaigns  0      48%          0.75  0.907
======  ====  =========  =====  ===========  ====  ==============

**Cost of a round.** A million rows of 28 features, against supervised LightGBM with as many
leaves, as the median of nine rounds taken in turn. Choosing the number of rounds takes a further
run.

========  ======  ================  ==========  =========
Bag size  Leaves  LightGBM, CPU ms  Wall ratio  CPU ratio
========  ======  ================  ==========  =========
8         63      215               1.20        1.20
32        44      205               1.07        1.07
512       11      125               1.17        1.17
========  ======  ================  ==========  =========
