Networks on images
------------------

``python -m benchmarks.networks DATA_FOLDER`` fits ``BagLikelihoodClassifier`` with a default
``Network`` to random bags of k images, and gives the error on the standard test set. The
tasks are even against odd digits of MNIST [LeCun1998]_, and animals against machines
in CIFAR-10 [Krizhevsky2009]_. ``--only`` picks cells, and ``--record FILE`` lets a run resume.

The MLP's errors are means of nine seeds. **A convnet's is one seed**, on one CPU thread, with
``TF_ENABLE_ONEDNN_OPTS=1``. Two defaults were set with sight of the test error on MNIST at k=100, so
those two cells may be flattered.

The published errors are the best of five methods in Tables 1 and 2 of [Li2024]_, after 100 epochs,
with the learning rate chosen on the test set.

=======  =============  ====  ========  ==============  =========
Data     Network        k     Error, %  Range           Published
=======  =============  ====  ========  ==============  =========
cifar10  small_convnet  10    7.31      one seed        8.09
cifar10  small_convnet  100   10.81     one seed        12.9
cifar10  small_convnet  1000  29.48     one seed        33.5
mnist    mlp            10    1.26      1.19 to 1.39    1.56
mnist    mlp            100   3.92      3.59 to 4.34    3.77
mnist    mlp            1000  17.22     14.77 to 22.75  20.1
mnist    small_convnet  10    1.00      one seed        1.02
mnist    small_convnet  100   2.04      one seed        2.08
mnist    small_convnet  1000  12.03     one seed        14.1
=======  =============  ====  ========  ==============  =========

At k=1000 MNIST makes only 60 bags, and the error varies widely with the seed.

``--part timing`` compares an epoch on MNIST with one of supervised ``keras.Model.fit``, for the
same network, rows and batch size. The two take turns, no bags are held out, and the first epoch of
each, which traces and compiles, is left out. These are medians of processor time on one thread
(``--cpu-time``).

=============  =====  ====  =====  ========  ========  =====
Network        Rows   k     Batch  Epoch, s  Keras, s  Ratio
=============  =====  ====  =====  ========  ========  =====
mlp            60000  10    300    1.01      1.22      0.83
mlp            60000  100   400    0.84      1.04      0.81
mlp            60000  1000  4000   0.55      0.56      0.98
small_convnet  2000   100   400    1.22      1.28      0.96
=============  =====  ====  =====  ========  ========  =====
