Summaries and group means
-------------------------

``python -m benchmarks.summaries DATA_FOLDER`` measures how often 95% intervals hold the truth.

**Simulations.** Each row has 200 data sets of 600 to 3,000 rows, with one number and one group as
features, so each figure has a standard error of up to 1.5 points. The simulations have no
aggregation bias. The starred columns have the default allowance for it, which is then too cautious
on natural bags, and the others have ``aggregation_bias=0``. "Few" is 30 bags.

==================  =====  ==========  =====  ==========  =======  ============
Coverage, %         Terms  Worst term  Means  Difference  Means\*  Difference\*
==================  =====  ==========  =====  ==========  =======  ============
Random bags         95.5   92.5        97.0   97.0        97.0     97.0
Three classes       96.0   94.5        92.0   92.0        92.0     92.0
Natural bags        95.3   94.5        95.0   95.0        99.5     99.5
Few natural bags    93.2   90.5        94.0   94.0        96.0     96.0
Pooled tests        95.0   94.0        93.0   92.0        93.0     92.0
Withheld counts     96.7   95.0        96.5   96.5        96.5     96.5
Noisy counts        95.8   93.5        95.5   97.0        95.5     97.0
Crossed reports     95.2   94.0        93.5   93.5        93.5     93.5
Gaussian means      96.2   95.0        98.0   98.0        98.5     98.5
Poisson totals      96.0   96.0        96.0   96.0        98.0     98.0
Noisy labels        95.0   93.0        95.8   96.5        95.8     96.5
Fitted noise rates  92.7   90.5        94.5   92.0        94.5     92.0
Annotators          94.5   91.5        90.8   93.5        90.8     93.5
Trusted labels      92.8   91.5        90.8   95.0        90.8     95.0
==================  =====  ==========  =====  ==========  =======  ============

**Real groups.** ``group_means`` estimates each group's share from the totals of schools, education
authorities or states. The groups are the levels of categorical features, and thirds of
numbers. Without the allowance, the intervals hold 32 of the 39 true shares. The allowance's size was
not fitted to these data, but giving bands of a number their own effects was chosen with sight of
them.

=================  ==========  ==================  =====  =============  =====
Shares, in points  Mean error  Held, no allowance  Width  Held, default  Width
=================  ==========  ==================  =====  =============  =====
chem97 by school   0.2         8 of 8              3.2    8 of 8         7.4
chem97 by lea      2.2         8 of 8              20.8   8 of 8         25.5
hsb82              4.0         4 of 7              10.3   7 of 7         17.5
cces2016           5.8         12 of 16            26.9   16 of 16       32.2
=================  ==========  ==================  =====  =============  =====
