People's labels
---------------

``python -m benchmarks.real_noise DATA_FOLDER`` gives ``NoisyLabelClassifier``'s accuracy on clean test
labels, and for ``find_label_issues`` the average precision of its ranking and the F1 of its flags.
cleanlab has logistic regression. "music" is one crowd worker's answer for each of 700 songs, from
Rodrigues, Pereira and Ribeiro (2013), in three draws. "news" is NoisyAG-News, as labelled by its
authors' annotators. The other two simulate a labeller who sees each row through noise. The method was
designed with sight of all four, so they may be flattered. The last column is the share of rows that
is flagged when the data's own true labels are given. On music, held-out predictions miss a
fifth of those, in the same pattern as people's errors, so nothing in the data tells the two apart.

================  ========  =====  ========  =======  =====  ================
Data              Method    Wrong  Accuracy  Ranking  F1     Flagged if clean
================  ========  =====  ========  =======  =====  ================
music             ours      0.443  0.613     0.881    0.788  0.176
music             cleanlab  0.443  0.513     0.762    0.706  0.157
news              ours      0.198  0.805     0.708    0.393  0.052
news              cleanlab  0.198  0.815     0.535    0.285  0.042
misread_digits    ours      0.283  0.918     0.990    0.937  0.008
misread_digits    cleanlab  0.283  0.893     0.910    0.830  0.005
misread_clusters  ours      0.204  0.976     0.995    0.958  0.000
misread_clusters  cleanlab  0.204  0.971     0.994    0.919  0.001
================  ========  =====  ========  =======  =====  ================

==================  =============  ===============
Music, all answers  Test accuracy  Right consensus
==================  =============  ===============
annotation_targets  0.733          0.867
Majority vote       0.660          0.711
==================  =============  ===============

**Crowds without features.** These are the shares of right labels in four sets that Zheng, Li, Li,
Shan and Cheng (2017) collected from their authors and crowd workers. The mean confidence is 0.97, 0.94,
0.74 and 0.97, so it is 3 to 13 points too high.

=======  ============  =============
Crowd    infer_labels  Majority vote
=======  ============  =============
dog      0.836         0.818
duck     0.898         0.759
face     0.652         0.630
product  0.936         0.897
=======  ============  =============

**Rules and language models.** The rule sets are from WRENCH (Zhang et al. 2021). "stars_models" is
model-labelled by six language models, from Calderon, Reichart and Dror (2025), and its truth is the
majority of CEBaB's annotators (Abraham et al. 2022). The features are TF-IDF weights. The consensus
and its mean confidence are those of ``posterior_proba``, on the answered rows that are not trusted.
A plain vote is right on 0.693, 0.537 and 0.853 of the three sets' answered rows. The method was
designed with sight of these sets and the crowds, so they may be flattered.

=============  =======  =============  ===============  ==========
Data           Trusted  Test accuracy  Right consensus  Confidence
=============  =======  =============  ===============  ==========
stars_models   0        0.467          0.713            0.837
stars_models   100      0.513          0.699            0.795
trec_rules     0        0.660          0.597            0.763
trec_rules     100      0.698          0.628            0.658
youtube_rules  0        0.916          0.916            0.822
youtube_rules  100      0.924          0.934            0.972
=============  =======  =============  ===============  ==========
