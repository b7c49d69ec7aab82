Noisy labels
------------

.. code-block:: console

    python -m benchmarks.noisy_labels DATA_FOLDER

Training labels are flipped, a true positive with chance ρ₊ and a true negative with ρ₋. Accuracy is
in %, on clean test labels. Every choice is made on noisy training labels. "logistic" is
scikit-learn's logistic regression, and CleanLearning is cleanlab's [Northcutt2021]_, around it.

**Adult with unknown rates.** The true ones are 0.3 and 0.1. Means are over three draws.

=============  ========  ========  ========================================
Adult          Accuracy  Log loss  ρ₊, ρ₋ found in each draw
=============  ========  ========  ========================================
logistic       81.95     0.390
CleanLearning  84.56     0.352     0.486, 0.121; 0.481, 0.121; 0.494, 0.124
auto           85.15     0.322     0.296, 0.089; 0.328, 0.090; 0.297, 0.089
=============  ========  ========  ========================================

Clean labels: logistic 85.30, auto 85.33.

Three-fold searches over the rates 0, 0.1 and 0.3, and over six values of α judged under the
estimated rates, give the following. The true rates' α* = 0.4 has an accuracy of 84.38.

======  ========  ================
Search  Accuracy  Chosen
======  ========  ================
rates   85.15     {0: 0.1, 1: 0.3}
α       84.36     0.4
======  ========  ================

**Table 1 of** [Natarajan2013]_. Means over nine random splits. "forward", "unbiased" and
"kernel" are given the true rates; the paper's figures had cross-validated ones. "kernel" chooses
between the plain features and three Nystroem kernels by noisy likelihood. "auto" estimates the
rates, and "searched" cross-validates them over 0, 0.2 and 0.4.
The paper's unbiased log loss has a mean of 74.4,
and the best of its five methods in each cell 78.2.

======================  ========  =============  =======  ========  ======  =====  ========
Data, ρ₊, ρ₋            logistic  CleanLearning  forward  unbiased  kernel  auto   searched
======================  ========  =============  =======  ========  ======  =====  ========
breast_cancer 0.2, 0.2  67.5      64.2           69.8     69.5      69.8    69.7   69.7
breast_cancer 0.3, 0.1  70.2      65.8           70.2     69.7      69.5    71.1   71.4
breast_cancer 0.4, 0.4  60.0      57.5           66.5     66.1      65.4    66.5   66.3
diabetes 0.2, 0.2       75.3      75.0           76.2     75.8      75.4    75.6   74.6
diabetes 0.3, 0.1       73.4      75.5           76.1     75.6      76.0    72.6   75.7
diabetes 0.4, 0.4       67.6      66.9           70.0     69.6      68.6    70.0   70.1
thyroid 0.2, 0.2        87.0      86.8           85.3     84.6      91.9    85.2   85.5
thyroid 0.3, 0.1        84.1      85.5           86.7     84.4      93.2    85.2   84.9
thyroid 0.4, 0.4        77.5      79.4           74.8     69.8      86.7    77.9   76.9
german 0.2, 0.2         74.3      72.9           74.2     74.3      74.6    73.6   73.0
german 0.3, 0.1         73.4      74.9           75.1     74.9      75.3    72.8   75.0
german 0.4, 0.4         67.2      64.7           70.0     69.4      69.4    69.4   69.6
heart 0.2, 0.2          79.1      80.8           80.7     80.7      80.6    79.4   80.3
heart 0.3, 0.1          78.7      80.0           80.0     79.7      79.0    78.8   79.3
heart 0.4, 0.4          66.6      66.1           66.0     65.6      65.3    67.1   66.7
image 0.2, 0.2          81.3      82.0           84.7     81.2      91.5    84.5   85.4
image 0.3, 0.1          72.2      79.6           84.8     81.6      91.8    84.7   84.6
image 0.4, 0.4          74.4      74.5           72.6     69.7      81.1    72.1   72.5
mean                    73.87     74.00          75.76    74.56     78.05   75.35  75.64
======================  ========  =============  =======  ========  ======  =====  ========

With the true rates, "kernel" is within 0.2 of the paper's best cells on average.

**Banana.** ``model=SVC()``, with the true rate, and C and γ cross-validated. Means are over nine
splits for 400 training rows, the set's usual size, and three for 4,000. With 400 rows it falls short
of the published figures by 1.3, 3.6 and 14.2 points, and with 4,000 by 0, 0.2 and 1.9.

====  ===  ========  =============  =====  ===============
Rows  ρ    logistic  CleanLearning  C-SVM  published C-SVM
====  ===  ========  =============  =====  ===============
400   0.0  52.3      55.4           89.5   90.8
400   0.2  50.7      52.0           87.0   90.6
400   0.4  53.2      51.3           74.3   88.5
4000  0.0  57.0      52.0           90.8   90.8
4000  0.2  53.3      52.4           90.4   90.6
4000  0.4  51.4      54.1           86.6   88.5
====  ===  ========  =============  =====  ===============

**Wrong rates**, as in the appendix's Figure 3. Both classes are flipped with chance ρ, and "unbiased"
is given rates that are each off by ±ε, kept at 0 or more and to a sum below 1. Cells are its
accuracy over that with the true rates, as a mean and standard deviation over the six sets of
Table 1, with one split each. An error of 0.1 costs 1 to 6%, and up to 15% when ρ is 0.4.

===  ============  ===========  ===========  ===========  ===========
ρ    Method        ε = 0.1      ε = 0.2      ε = 0.3      ε = 0.4
===  ============  ===========  ===========  ===========  ===========
0.1  batch log     0.98 ± 0.02  0.93 ± 0.04  0.87 ± 0.06  0.82 ± 0.09
0.1  online log    0.99 ± 0.02  0.98 ± 0.03  0.97 ± 0.04  0.93 ± 0.03
0.1  online hinge  0.99 ± 0.02  0.98 ± 0.03  0.97 ± 0.04  0.93 ± 0.04
0.1  online huber  0.99 ± 0.02  0.98 ± 0.03  0.96 ± 0.04  0.93 ± 0.04
0.2  batch log     0.95 ± 0.02  0.85 ± 0.07  0.79 ± 0.08  0.78 ± 0.08
0.2  online log    0.98 ± 0.02  0.94 ± 0.03  0.91 ± 0.06  0.88 ± 0.09
0.2  online hinge  0.98 ± 0.03  0.94 ± 0.03  0.89 ± 0.06  0.87 ± 0.08
0.2  online huber  0.98 ± 0.02  0.94 ± 0.03  0.91 ± 0.06  0.88 ± 0.08
0.3  batch log     0.94 ± 0.04  0.82 ± 0.09  0.80 ± 0.07  0.80 ± 0.07
0.3  online log    0.97 ± 0.02  0.93 ± 0.06  0.88 ± 0.10  0.86 ± 0.10
0.3  online hinge  0.98 ± 0.03  0.93 ± 0.08  0.84 ± 0.12  0.83 ± 0.10
0.3  online huber  0.99 ± 0.03  0.93 ± 0.07  0.88 ± 0.11  0.87 ± 0.11
0.4  batch log     0.85 ± 0.08  0.85 ± 0.08  0.85 ± 0.07  0.85 ± 0.07
0.4  online log    0.91 ± 0.09  0.86 ± 0.09  0.82 ± 0.08  0.81 ± 0.07
0.4  online hinge  0.89 ± 0.09  0.81 ± 0.09  0.80 ± 0.06  0.78 ± 0.04
0.4  online huber  0.92 ± 0.07  0.85 ± 0.09  0.83 ± 0.08  0.82 ± 0.08
===  ============  ===========  ===========  ===========  ===========

Adult is from [Becker1996]_, and the other sets are as prepared by [Raetsch2001]_.
