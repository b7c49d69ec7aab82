Evaluation without labels
-------------------------

.. code-block:: console

    python -m benchmarks.evaluation DATA_FOLDER

Nothing here is timed, and the run takes about six minutes on one core.

**Metrics from bags.** Logistic regression is trained on Adult's labels. Its 16,281 test rows are
dealt into bags of 32 in 200 ways, and each estimate is compared with the value from the labels.
Coverage and width are those of the 95% interval.

==================  =====  ======  ========  =====
Metric              Truth  RMSE    Coverage  Width
==================  =====  ======  ========  =====
accuracy            0.853  0.0115  94.0%     0.045
balanced_accuracy   0.765  0.0159  94.0%     0.062
precision           0.731  0.0296  94.0%     0.116
recall              0.599  0.0243  94.5%     0.097
f1                  0.658  0.0267  94.0%     0.104
roc_auc             0.905  0.0249  92.0%     0.088
log_loss            0.318  0.0568  91.5%     0.196
brier_score         0.102  0.0087  91.5%     0.032
EasyLLP's accuracy         0.0176
==================  =====  ======  ========  =====

**Coverage on fresh samples.** Each setting draws 2,000 samples of 200 bags from a logistic model
with three features, and judges a model that is deliberately wrong. The population's values come from
600,000 rows. "Count noise" is Laplace noise with a standard deviation of 1.5 on bags of 16. "Flips"
are 15% of the labels in bags of 4. The confusion matrix's figure is the mean over its cells.

The intervals are for 95%, and each figure has a standard error of half a point.

==================  ====  ====  =======  =========  ===========  =====  ======
Coverage, %         k=8   k=64  k=1..40  3 classes  count noise  flips  labels
==================  ====  ====  =======  =========  ===========  =====  ======
accuracy            95.2  95.9  94.5     94.8       94.5         95.9   93.7
balanced_accuracy   95.3  95.8  94.5     95.2       94.5         95.4   93.2
precision           94.8  96.1  94.9     94.8       94.4         95.5   94.3
recall              95.0  96.0  94.4     95.2       94.8         95.5   94.3
f1                  94.9  96.0  94.9     95.0       94.2         96.1   95.0
roc_auc             94.9  96.0  95.2     95.3       94.7         95.4   94.3
log_loss            95.4  96.0  95.0     95.6       94.8         95.8   95.0
brier_score         94.8  95.8  95.3     95.5       94.6         95.7   94.6
confusion_matrix    95.1  95.7  94.7     95.3       94.5         95.2   94.5
bag_log_loss        95.5  94.0  94.8     95.0       95.5         95.5   95.0
prior_bag_log_loss  95.0  94.0  94.0     94.0       94.7         94.9   93.5
likelihood_gain     94.2  94.2  94.7     95.0       94.3         95.5   95.2
count_bias          95.7  94.8  96.4     94.7       95.2         94.0   95.0
count_slope         94.3  95.6  94.5     95.0       94.5         95.2   94.8
count_dispersion    95.2  94.4  95.6     95.2       95.2         95.8   95.0
==================  ====  ====  =======  =========  ===========  =====  ======

**The test of random bags.** chem97's own bags, and how often the test rejects after the pupils are
shuffled among bags of the same sizes, 2,000 times. The schools' p-value is too small for a float.

================  =======  ==================  ==================
Bags              p-value  Shuffled, p < 0.05  Shuffled, p < 0.01
================  =======  ==================  ==================
chem97 by school  0        3.4%                0.7%
chem97 by lea     8e-217   3.9%                0.9%
================  =======  ==================  ==================

**Labelling the training rows.** The accuracy of ``BagLikelihoodClassifier`` on Adult's training
rows, without and with their own bags' counts.

========  =============  ===============
Bag size  predict_proba  posterior_proba
========  =============  ===============
2         0.853          0.966
8         0.852          0.891
32        0.851          0.859
========  =============  ===============

Adult is from [Becker1996]_, and chem97 from [Yang2002]_.
