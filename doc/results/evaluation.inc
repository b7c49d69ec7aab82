Evaluation without labels
-------------------------

.. code-block:: console

    python -m benchmarks.evaluation DATA_FOLDER

Nothing here is timed, and the run takes about three minutes on one core.

**Metrics from bags.** Logistic regression is trained on Adult's labels. Its 16,281 test rows are
dealt into bags of 32 in 200 ways, and each estimate is compared with the value from the labels.
Coverage and width are those of the 95% interval.

==================  =====  ======  ========  =====  ============================
Metric              Truth  RMSE    Coverage  Width  Target
==================  =====  ======  ========  =====  ============================
accuracy            0.853  0.0115  94.0%     0.045  RMSE ≤ 0.0125, ≥ 91%, < 0.10
balanced_accuracy   0.765  0.0159  94.0%     0.062
precision           0.731  0.0296  94.0%     0.116
recall              0.599  0.0243  94.5%     0.097
f1                  0.658  0.0267  94.0%     0.104
roc_auc             0.905  0.0249  92.0%     0.088  ≥ 91%, < 0.10
log_loss            0.318  0.0568  91.5%     0.196
brier_score         0.102  0.0087  91.5%     0.032
EasyLLP's accuracy         0.0176
==================  =====  ======  ========  =====  ============================

**Coverage on fresh samples.** Each setting draws 500 samples of 200 bags from a logistic model with
three features, and judges a model that is deliberately wrong. The population's values come from
600,000 rows. "Count noise" is Laplace noise with a standard deviation of 1.5 on bags of 16. "Flips"
are 15% of the labels in bags of 4. The confusion matrix's figure is the mean over its cells.

The target is 92 to 98%, and each figure has a standard error of one point. One of the 105 misses,
by 0.2.

==================  ====  ====  =======  =========  ===========  =====  ======
Coverage, %         k=8   k=64  k=1..40  3 classes  count noise  flips  labels
==================  ====  ====  =======  =========  ===========  =====  ======
accuracy            95.8  96.4  95.8     95.8       92.2         97.2   93.2
balanced_accuracy   95.6  96.4  95.4     96.8       92.0         97.0   91.8
precision           95.0  96.4  95.6     96.4       92.8         96.8   94.6
recall              95.6  96.6  94.8     96.8       93.4         95.6   92.6
f1                  95.8  96.6  96.0     96.4       92.8         97.8   95.4
roc_auc             96.0  96.8  95.2     97.2       94.0         95.8   94.0
log_loss            96.8  97.0  94.6     95.8       93.8         95.6   95.2
brier_score         96.0  96.4  95.6     96.8       93.2         95.8   94.4
confusion_matrix    95.5  96.1  95.2     94.7       93.5         95.7   94.2
bag_log_loss        94.8  94.2  96.4     95.2       95.6         94.2   95.2
prior_bag_log_loss  95.8  93.0  95.0     92.2       93.6         94.6   92.8
likelihood_gain     94.0  95.8  95.8     95.8       94.4         95.6   95.4
count_bias          95.2  95.2  96.2     95.1       94.4         95.4   95.4
count_slope         95.2  96.6  94.8     95.2       93.6         95.0   94.4
count_dispersion    94.8  94.6  96.8     95.6       95.6         94.8   95.4
==================  ====  ====  =======  =========  ===========  =====  ======

**Coefficients.** The same settings, with the lowest, mean and highest coverage among the
coefficients and intercepts, against the same target. "Bag effects" add to each bag's logits a
normal number with a standard deviation of 0.4, which the model cannot see.

=========================  ======  ====  =======  ==========
Coefficients' coverage, %  Lowest  Mean  Highest  Dispersion
=========================  ======  ====  =======  ==========
k=8                        95.6    96.3  96.8     1.03
k=64                       95.2    96.0  96.8     1.03
k=1..40                    94.2    95.3  96.2     1.02
3 classes                  94.0    95.3  97.0     1.02
count noise                96.0    96.8  97.4     1.03
flips                      96.0    96.5  97.0     1.02
labels                     93.8    95.9  97.2     1.02
k=32, bag effects          94.4    95.8  97.4     1.84
=========================  ======  ====  =======  ==========

**The test of random bags.** chem97's own bags, and how often the test rejects after the pupils are
shuffled among bags of the same sizes, 500 times. The schools' p-value is too small for a float.

================  =======  ==================  ==================
Bags              p-value  Shuffled, p < 0.05  Shuffled, p < 0.01
================  =======  ==================  ==================
chem97 by school  0        4.0%                0.6%
chem97 by lea     8e-217   3.0%                0.6%
================  =======  ==================  ==================

**Labelling the training rows.** The accuracy of ``BagLikelihoodClassifier`` on Adult's training
rows, without and with their own bags' counts.

========  =============  ===============
Bag size  predict_proba  posterior_proba
========  =============  ===============
2         0.853          0.966
8         0.853          0.891
32        0.851          0.859
========  =============  ===============

Adult is by Becker and Kohavi (1996). chem97 is by Yang, Fielding and Goldstein (2002), from the R
package mlmRev.
