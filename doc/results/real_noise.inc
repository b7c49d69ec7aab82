People's labels
---------------

``python -m benchmarks.real_noise DATA_FOLDER`` gives ``NoisyLabelClassifier``'s accuracy on clean test
labels, and for ``find_label_issues`` the average precision of its ranking and the F1 of its flags.
cleanlab has logistic regression. "music" is one crowd worker's answer for each of 700 songs, from
Rodrigues, Pereira and Ribeiro (2013), in three draws. "news" is NoisyAG-News, as labelled by its
authors' annotators. The other two simulate a labeller who sees each row through noise. The method was
designed with sight of all four, so they may be flattered. The last column is the share of rows that
is flagged when the data's own true labels are given.

================  ========  =====  ========  =======  =====  ================
Data              Method    Wrong  Accuracy  Ranking  F1     Flagged if clean
================  ========  =====  ========  =======  =====  ================
music             ours      0.443  0.614     0.848    0.775  0.164
music             cleanlab  0.443  0.512     0.762    0.706  0.156
news              ours      0.198  0.807     0.705    0.415  0.052
news              cleanlab  0.198  0.815     0.535    0.285  0.042
misread_digits    ours      0.283  0.915     0.969    0.852  0.000
misread_digits    cleanlab  0.283  0.893     0.910    0.830  0.005
misread_clusters  ours      0.204  0.978     0.995    0.959  0.000
misread_clusters  cleanlab  0.204  0.971     0.994    0.919  0.001
================  ========  =====  ========  =======  =====  ================

==================  =============  ===============
Music, all answers  Test accuracy  Right consensus
==================  =============  ===============
annotation_targets  0.683          0.829
Majority vote       0.653          0.711
==================  =============  ===============
