Data larger than memory, on Dask
--------------------------------

``python -m benchmarks.dask_parquet`` fits a default ``BagLikelihoodClassifier`` from simulated
Parquet files: 3,328,000 rows of 100 float32 features, in 104 files of 1.36 GB together. Each bag of
32 rows is scattered over the files. The local cluster has two workers of one thread and 600 MB each.

This is one run. Times are processor time, for the client, scheduler and workers together.

========================================  ======
Measure                                   Result
========================================  ======
Files over the workers' combined memory   1.14
Largest gap to in-memory coefficients     6e-05
Accuracy on new rows                      0.7723
The same, fitted in memory                0.7723
Peak memory of a worker                   451 MB
Growth of the client and scheduler        35 MB
Reading and shuffling, once               62 s
7 full passes, and 13 over a sample       58 s
Total over reading and fitting in memory  15.5
========================================  ======

=====================================  =====  ==============
Bytes, by the workers' own counters    GB     Over the files
=====================================  =====  ==============
Shuffled                               1.36   1.00
Fetched from the other worker, later   0.51   0.37
Spilled to disk                        15.06  11.0
Read back from disk                    12.49  9.2
=====================================  =====  ==============

These workers are so small that nearly every block is read from disk in every pass, and Dask writes
it out again each time. Workers that can hold the blocks do neither. A block's statistics are small,
80 kB for a curvature matrix and under 1 kB for a gradient. What is fetched is mostly whole blocks,
which Dask's scheduler moves to an idle worker.

**An estimate for a billion such rows**, scaled in proportion and not measured:

- The 410 GB of files are read once and shuffled once.
- The passes add up to nine of 400 GB: about 3.5 TB, from memory if the workers hold the blocks. If not,
  that much is read from their disks, and a little more is written.
- The fit takes about 10 hours of processor time, or six minutes on 100 cores if the disks and the
  network keep up. This assumes about 2,000 partitions, since the shuffle's overhead grows with the
  square of their number.
- The client keeps a table of 31 million bags, of 1 GB, and may need ten times that to build it.

Crossed reports on Dask
~~~~~~~~~~~~~~~~~~~~~~~

``python -m benchmarks.dask_reports --rows 1000000 --in-memory`` simulates ad impressions with ten
fields of text, of 4 to 100,000 levels, and a conversion rate of 1%. It fits a default
``BagLikelihoodClassifier`` to twenty reports with Laplace noise, which have 131,876 cells. The rows
are in two Parquet files, and the local cluster has two workers of one thread and 3 GB each. This is
one run, by the clock. The cluster's 21 s are 30 s of processor time.

========================================  =======
Measure                                   Result
========================================  =======
Making the targets, and reading the rows  8 s
101 passes over the blocks                12 s
Reading and fitting in memory             12 s
Largest gap to in-memory coefficients     9e-13
AUC on new rows                           0.7103
Peak memory of a worker                   0.57 GB
Peak memory of the client and scheduler   0.47 GB
Fetched from the other worker             0.35 GB
========================================  =======

Nothing is shuffled. What is fetched is a few megabytes for each pass: a number for each cell or
coefficient. Workers of 1 GB are too small for these files of 500,000 rows.

Without ``--rows``, it fits 20 million rows on the same two workers, and reaches an AUC of 0.7311. That
takes 152 passes and 644 processor seconds, of which 213 go to the targets and the reading. A worker
peaks at 2.14 GB, and the client and scheduler at 0.63 GB. The workers fetch 8.0 GB from each other, and
spill 1.4 GB to disk.

**An estimate for a billion such rows**, scaled from these and not measured:

- The files are read once for each report's ids, and once for the fit.
- The blocks take about 140 bytes a row, or 140 GB, and the 150 passes go through up to 90 GB each.
- With 2,000 partitions, the workers exchange at most about 400 GB in all.
- The fit takes about nine hours of processor time, or six minutes on 100 cores if the network keeps up.
- The client's memory grows with the cells and the categories, and not with the rows.
