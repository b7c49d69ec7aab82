The EasyLLP study
-----------------

.. code-block:: console

    python -m benchmarks.study DATA_FOLDER --preset reduced

This reruns appendices A.5 and A.6 of [BusaFekete2023]_, in 689 fits and 17 minutes of one
core. The command resumes where it stopped, and writes its tables and plots to ``--output``. Without
``--preset`` it runs the whole grid, with CIFAR-10, the convnets and bags of 2 to 1,024. That is meant
for a GPU, and has not been run.

Models are trained as in the paper: by Adam at a constant rate, with none of the package's additions.
The learning rate, out of two, and DA's α, out of two, are chosen on a held-out fifth of the bags. There
are ten epochs, on 30,000 of MNIST's images and 38,000 Higgs events. The Higgs DNN has six epochs and
one rate. Cells are test accuracy in %, as means over two bag assignments. "Linear()" is the
estimators as they come, over three. At k=512 a fit has a few dozen bags, so those cells are very noisy.

.. image:: results/study_accuracy.png
   :alt: Test accuracy against bag size, for each data set, model and method

======================  ==========  ===  ============  ================  =====================  =========  ====  ==========
Data and model          All labels  k    EasyLLP, log  EasyLLP, squared  EasyLLP, double hinge  PropMatch  DA    Likelihood
======================  ==========  ===  ============  ================  =====================  =========  ====  ==========
Adult, linear           85.2        8    84.7          85.0              82.4                   84.9       84.4  85.1
\                                   32   82.3          83.8              82.5                   84.2       83.3  84.3
\                                   128  79.7          77.6              78.1                   79.0       64.7  81.7
\                                   512  68.4          69.2              63.6                   76.9       58.2  76.8
MNIST even–odd, linear  89.7        8    87.5          88.3              86.9                   89.2       89.1  89.4
\                                   32   84.6          85.7              84.1                   87.7       85.8  87.9
\                                   128  80.0          79.3              77.4                   83.0       67.1  84.3
\                                   512  72.1          68.7              67.9                   71.8       61.2  73.1
Adult, Linear()         85.3        2    85.3          85.3              83.0                   85.3       85.3  85.3
\                                   8    84.9          85.1              82.9                   85.2       85.2  85.3
\                                   32   84.3          84.6              82.4                   84.9       84.9  85.0
\                                   128  83.8          83.7              82.0                   84.1       84.3  84.5
\                                   512  81.6          81.5              79.9                   81.0       82.9  82.8
Higgs, higgs_dnn        68.3        32   60.4          60.5              59.7                   59.8       52.2  59.3
MNIST even–odd, mlp     97.9        8    91.8          92.2              91.5                   97.2       97.4  97.7
\                                   32   87.9          84.3              82.6                   94.7       93.8  95.5
\                                   128  80.0          78.6              66.4                   87.8       43.6  90.7
\                                   512  70.2          69.5              58.7                   62.5       33.2  63.6
Higgs, linear           63.7        8    62.7          63.0              62.7                   63.1       61.1  63.1
\                                   32   61.2          61.1              60.3                   60.9       55.7  61.2
\                                   128  58.4          58.3              56.8                   58.1       49.3  58.3
\                                   512  53.3          52.8              51.4                   52.8       50.2  52.7
Adult, adult_nn         85.5        8    85.0          85.2              84.1                   85.2       84.7  85.2
\                                   32   84.0          82.6              83.7                   84.3       83.3  84.4
\                                   128  81.5          81.0              81.6                   83.4       74.8  82.0
\                                   512  74.1          74.0              75.2                   79.2       74.1  79.4
======================  ==========  ===  ============  ================  =====================  =========  ====  ==========

Of the appendix's claims:

**DA falls off early with linear models: held.** At k=128 it is 7 to 13 points behind the next worst
method on all three data sets. It does so with the networks too, where it can end below chance.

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
Higgs, higgs_dnn, k=32     EasyLLP, log  0.029       0.630            0.768
Higgs, higgs_dnn, k=32     PropMatch     0.014       0.688            0.677
Higgs, higgs_dnn, k=32     DA            27.465      0.032            39.456
MNIST even–odd, mlp, k=32  EasyLLP, log  1.307       -2.646           0.568
MNIST even–odd, mlp, k=32  PropMatch     0.498       0.678            0.165
MNIST even–odd, mlp, k=32  DA            0.366       0.001            0.419
=========================  ============  ==========  ===============  ======
