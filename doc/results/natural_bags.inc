Natural bags
------------

``python -m benchmarks.natural_bags DATA_FOLDER`` gives AUC / log loss / calibration slope on the same
rows' hidden labels. "Soft labels" gives each row its bag's share. The last column is how much
``bag_likelihood_scorer`` prefers the fit with an effect. The prior against steep logits was set with
sight of these data, so the figures may be flattered.

=======================  =====================  ======================  =====================  =====================  =====================  ======  =============
Data                     All labels             Soft labels             BagLikelihood          bag_effect=0           PropMatch              Effect  Scorer's gain
=======================  =====================  ======================  =====================  =====================  =====================  ======  =============
chem97 by school         0.854 / 0.4722 / 1.00  0.853 / 0.5872 / 4.68   0.854 / 0.4728 / 0.99  0.854 / 0.4782 / 1.27  0.854 / 0.4725 / 0.96  0.85    +0.016
with the school's mean   0.854 / 0.4722 / 1.00  0.693 / 0.6223 / 1.03   0.854 / 0.4728 / 1.01  0.711 / 0.6106 / 1.10  0.854 / 0.4730 / 0.93  0.84    +0.036
chem97 by lea            0.854 / 0.4722 / 1.00  0.853 / 0.6702 / 40.24  0.853 / 0.4861 / 1.45  0.853 / 0.5029 / 1.80  0.852 / 0.4912 / 1.53  0.26    +0.015
hsb82                    0.711 / 0.6211 / 1.00  0.697 / 0.6375 / 1.57   0.704 / 0.6405 / 0.65  0.706 / 0.6298 / 0.75  0.705 / 0.6350 / 0.69  0.48    +0.009
cces2016, demographics   0.747 / 0.5800 / 1.00  0.636 / 0.6734 / 9.36   0.712 / 0.6316 / 0.59  0.679 / 0.6326 / 0.76  0.666 / 0.6430 / 0.70  0.21    +0.150
with ideology and party  0.934 / 0.3224 / 1.00  0.770 / 0.6667 / 19.43  0.907 / 0.3826 / 1.16  0.906 / 0.3942 / 1.35  0.910 / 0.3887 / 1.40  0.13    +0.089
=======================  =====================  ======================  =====================  =====================  =====================  ======  =============

The metrics of half of the bags, from a fit to the other half, beside their estimates from the counts
alone. "With labels" is ``score`` given 400 of those rows' labels too, as a mean over five draws. "As if
random" is the estimate of accuracy with ``assume_random_bags=True``. "Slopes" are those of the hidden
labels on the logit, within and between bags. ``score`` takes them to be equal, and is too high where
the first is the smaller.

=======================  ========  =====  ===========  ============  =====  ============  ===========
Data                     Accuracy  score  With labels  As if random  AUC    Its estimate  Slopes
=======================  ========  =====  ===========  ============  =====  ============  ===========
chem97 by school         0.777     0.779  0.774        0.826         0.851  0.860         0.99 / 1.02
with the school's mean   0.778     0.774  0.773        0.814         0.851  0.853         1.04 / 1.03
chem97 by lea            0.768     0.737  0.752        0.828         0.840  0.811         1.34 / 1.12
hsb82                    0.633     0.706  0.630        0.790         0.687  0.777         0.53 / 0.98
cces2016, demographics   0.629     0.694  0.632        0.000         0.663  0.760         0.68 / 0.78
with ideology and party  0.827     0.830  0.834        0.263         0.904  0.911         1.01 / 0.92
=======================  ========  =====  ===========  ============  =====  ============  ===========

The allowance for labels was designed with sight of these data.

A survey beside the true state totals, scored on the other voters:

================  =========  ================  ==========
cces2016, labels  AUC alone  Gain from totals  Worst draw
================  =========  ================  ==========
200               0.720      +0.0071           -0.004
1000              0.743      +0.0002           -0.001
================  =========  ================  ==========

The coefficient of ``gcsescore``, from a few pupils of each school and the whole school's share:

=======================  ==========  ===========
chem97, pupils a school  All labels  population=
=======================  ==========  ===========
5                        1.96        2.33 ± 0.93
10                       1.96        2.14 ± 0.15
=======================  ==========  ===========

chem97 is from [Yang2002]_, hsb82 from the High School and Beyond survey of 1982, and cces2016 from
the Cooperative Congressional Election Study.
