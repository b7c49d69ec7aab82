Networks on images
------------------

``python -m benchmarks.networks DATA_FOLDER`` fits ``BagLikelihoodClassifier`` with
``Network(augment="images")`` to random bags of k images, and gives the error on the standard test set.
The task is even against odd digits of MNIST [LeCun1998]_. The errors are means of three seeds, from
``--only mlp --seeds 3``. Two defaults were set with sight of the test error at k=100, so that cell may be
flattered. The published errors are the best of five methods in Tables 1 and 2 of [Li2024]_, without
augmentation, and with the learning rate chosen on the test set.

Without ``--only``, it also trains a convnet on animals against machines in CIFAR-10 [Krizhevsky2009]_,
which is meant for a GPU and has no figure here. ``--record FILE`` lets a run resume.

=====  =======  ====  ========  ============  =========
Data   Network  k     Error, %  Range         Published
=====  =======  ====  ========  ============  =========
mnist  mlp      100   1.59      1.58 to 1.62  3.77
mnist  mlp      1000  1.33      1.25 to 1.37  20.1
=====  =======  ====  ========  ============  =========

``python -m benchmarks.gpu --cpu-time`` compares an epoch on bags of 100 with one of supervised
``keras.Model.fit``, for the same network, rows and batch size. The two take turns, and the first epoch
of each, which traces and compiles, is left out. These are **on one CPU thread**, on TensorFlow. The
ResNet's batches go through in chunks there, which costs a second forward pass.

=============  =======  ======  ================  ============
Network        augment  Rows    Keras's epoch, s  Ours over it
=============  =======  ======  ================  ============
mlp                     60000   0.61              0.94
mlp            images   60000   0.62              1.62
adult_nn                32000   0.19              0.84
higgs_dnn               100000  2.51              1.00
small_convnet           1200    1.22              0.98
small_convnet  images   1200    1.11              2.04
large_convnet           1200    3.82              1.03
resnet11                1200    13.16             0.67
=============  =======  ======  ================  ============
