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
Adult, linear, Laplace noise of scale 2  32        0.8891    0.8879
=======================================  ========  ========  ======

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

**Rare events.** 400,000 simulated clicks in bags of 1,000, with five fields hashed to 65,536
columns, tested on 200,000 new ones. "Noise" is the scale of Laplace noise on the counts. At 0.1%
there are about 400 events, which alone leaves the rate uncertain by 5%. The true model is linear.

======  ====  =========  =====  ===========  ====  ==============
Model   Rate  Bags       Noise  Zero counts  AUC   Predicted/true
======  ====  =========  =====  ===========  ====  ==============
Linear  0.1%  random     0      38%          0.63  0.929
Linear  0.1%  campaigns  0      48%          0.75  0.919
Linear  0.5%  campaigns  2      8%           0.76  1.026
Trees   0.1%  campaigns  0      48%          0.75  0.919
======  ====  =========  =====  ===========  ====  ==============

**Cost of a round.** A million rows of 28 features, against supervised LightGBM with as many
leaves, as the median of nine rounds taken in turn. Choosing the number of rounds takes a further
run.

========  ======  ================  ==========  =========
Bag size  Leaves  LightGBM, CPU ms  Wall ratio  CPU ratio
========  ======  ================  ==========  =========
8         63      303               1.07        1.11
32        44      251               1.13        1.14
512       11      162               1.23        1.27
========  ======  ================  ==========  =========
