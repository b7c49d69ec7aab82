Tables from margins
-------------------

``python -m benchmarks.ecological DATA_FOLDER`` infers each district's table of party by candidate
votes, with options of under 3% merged. The share of votes misplaced is 50·Σ|estimate − truth|/total,
averaged over districts. "Covered" and "Width" are those of the rates' 95% intervals. The priors and
the intervals' allowance for bias were set with sight of these data, so the figures may be flattered.

===========  ===========  =====  ==============  ===========  ======  =======  =====  ==============
% misplaced  infer_table  lphom  nslphom_dual_w  ei.MD.bayes  fastei  Covered  Width  Seconds (most)
===========  ===========  =====  ==============  ===========  ======  =======  =====  ==============
nz_2002      8.34         16.88  11.22           10.76        9.46    97.6%    0.263  0.20 (0.35)
sco_2007     6.76         12.92  7.1             19.68        8.11    98.1%    0.207  0.19 (0.30)
===========  ===========  =====  ==============  ===========  ======  =======  =====  ==============

The published figures are from Ubilla, Hermosilla and Thraves's supplement on fastei. The votes are from
the New Zealand Electoral Commission and Carolina Plescia, through Jose M. Pavía's R package ei.Datasets.

For the counties of [King1997]_, from Imai, Lu and Strauss's R package eco, figures are by unit, but
for the last column, which counts the two overall rates. King's errors are of a re-implementation.

============  =======================  ======  =======  =====  =============
Counties      Error of the Black rate  King's  Covered  Width  Whole covered
============  =======================  ======  =======  =====  =============
literacy1910  0.063                    0.07    98.9%    0.254  2 of 2
registration  0.107                    0.11    97.5%    0.440  2 of 2
============  =======================  ======  =======  =====  =============
