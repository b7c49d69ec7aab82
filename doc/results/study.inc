The EasyLLP study
-----------------

.. code-block:: console

    python -m benchmarks.study DATA_FOLDER --preset reduced

This reruns appendices A.5 and A.6 of [BusaFekete2023]_, in 689 fits and 18 minutes of one
core. The command resumes where it stopped, and writes its tables and plots to ``--output``. Without
``--preset`` it runs the whole grid, with CIFAR-10, the convnets and bags of 2 to 1,024. That is meant
for a GPU, and has not been run.

Models are trained as in the paper: by Adam at a constant rate, with none of the package's additions.
The learning rate, out of two, and DA's α, out of two, are chosen on a held-out fifth of the bags. There
are ten epochs, on 30,000 of MNIST's images and 38,000 Higgs events. The Higgs DNN has six epochs and
one rate. Cells are test accuracy in %, as means over two bag assignments. "Linear()" is the
estimators as they come, over three.

.. image:: results/study_accuracy.png
   :alt: Test accuracy against bag size, for each data set, model and method

======================  ==========  ===  ============  ================  =====================  =========  ====  ==========
Data and model          All labels  k    EasyLLP, log  EasyLLP, squared  EasyLLP, double hinge  PropMatch  DA    Likelihood
======================  ==========  ===  ============  ================  =====================  =========  ====  ==========
Adult, linear           85.2        8    84.7          85.0              82.4                   84.9       84.4  85.1
\                                   32   82.3          83.8              82.5                   84.2       83.3  84.3
\                                   128  79.7          77.6              77.8                   79.0       64.7  81.7
\                                   512  68.4          69.2              64.1                   76.9       58.2  76.8
MNIST even–odd, linear  89.7        8    87.5          88.3              86.9                   89.2       89.1  89.4
\                                   32   84.6          85.7              84.1                   87.7       85.3  87.9
\                                   128  80.0          79.3              77.4                   83.0       67.1  84.3
\                                   512  72.1          68.7              65.7                   71.8       61.6  73.1
Adult, Linear()         85.3        2    85.3          85.3              82.7                   85.3       85.3  85.3
\                                   8    84.8          85.1              82.8                   85.2       85.1  85.3
\                                   32   84.0          84.6              81.8                   84.9       84.2  85.0
\                                   128  83.8          83.6              81.8                   83.7       77.4  84.1
\                                   512  81.1          80.3              79.6                   79.7       75.1  82.2
Higgs, higgs_dnn        68.7        32   58.9          59.1              58.4                   59.6       49.5  59.2
MNIST even–odd, mlp     97.9        8    91.6          91.5              91.2                   97.4       97.4  97.7
\                                   32   87.7          83.9              82.1                   94.5       93.3  95.4
\                                   128  79.9          77.9              68.9                   83.8       60.6  89.2
\                                   512  69.7          67.1              54.4                   68.9       60.1  78.1
Higgs, linear           63.6        8    62.8          62.9              62.6                   63.1       59.6  62.9
\                                   32   60.7          60.8              60.1                   60.5       55.3  60.6
\                                   128  58.0          58.0              57.1                   58.3       49.6  58.4
\                                   512  52.8          52.8              54.4                   52.8       50.0  52.7
Adult, adult_nn         85.4        8    84.9          85.3              84.2                   85.1       84.9  85.2
\                                   32   83.4          82.6              83.6                   84.2       72.0  83.8
\                                   128  81.2          80.8              82.2                   83.5       67.7  82.2
\                                   512  76.4          73.1              77.3                   78.5       62.2  78.2
======================  ==========  ===  ============  ================  =====================  =========  ====  ==========

Of the appendix's claims:

**DA falls off early with linear models: held.** At k=128 it is 7 to 13 points behind the next worst
method on all three data sets. It does so with the networks too.

**The double hinge brings EasyLLP closer to PropMatch on images: did not hold here.** On MNIST it is
behind log loss at every bag size, with both models. Convnets and long training, where log loss has
more room to diverge, were not tried.

**EasyLLP's loss tracks the true loss, and the others' don't: held in part.** PropMatch's hardly
moves, and DA's stays near zero. EasyLLP's is within 0.03 of the true loss in the first epoch. But
it is unbiased only for bags that the model has not learnt from, so on data this small it then falls
away. On the Higgs subset the true loss barely changes, which tells little.

.. image:: results/study_loss_tracking.png
   :alt: The loss that each method minimises, beside the true log loss, by epoch

=========================  ============  ==========  ===============  ======
Experiment                 Method        Median gap  Last epoch: own  true
=========================  ============  ==========  ===============  ======
Adult, linear, k=32        EasyLLP, log  0.127       0.199            0.441
Adult, linear, k=32        PropMatch     0.145       0.545            0.359
Adult, linear, k=32        DA            0.677       0.001            0.660
Higgs, higgs_dnn, k=32     EasyLLP, log  0.052       0.593            0.707
Higgs, higgs_dnn, k=32     PropMatch     0.019       0.688            0.667
Higgs, higgs_dnn, k=32     DA            25.351      0.032            36.951
MNIST even–odd, mlp, k=32  EasyLLP, log  1.356       -2.701           0.575
MNIST even–odd, mlp, k=32  PropMatch     0.491       0.678            0.165
MNIST even–odd, mlp, k=32  DA            0.431       0.001            0.445
=========================  ============  ==========  ===============  ======
