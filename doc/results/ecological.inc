Tables from margins
-------------------

``python -m benchmarks.ecological DATA_FOLDER`` infers each district's table of party by candidate
votes, with options of under 3% merged. The share of votes misplaced is 50·Σ|estimate − truth|/total,
averaged over districts. "Covered" and "Width" are those of the rates' 95% intervals. The prior and
the intervals' allowance for bias were set with sight of every fourth district and of the counties.

===========  ===========  =====  ==============  ===========  ======  =======  =====  ==============
% misplaced  infer_table  lphom  nslphom_dual_w  ei.MD.bayes  fastei  Covered  Width  Seconds (most)
===========  ===========  =====  ==============  ===========  ======  =======  =====  ==============
nz_2002      8.35         16.88  11.22           10.76        9.46    98.7%    0.298  0.34 (0.75)
sco_2007     6.81         12.92  7.1             19.68        8.11    98.9%    0.234  0.33 (0.54)
===========  ===========  =====  ==============  ===========  ======  =======  =====  ==============

The published figures are from Ubilla, Hermosilla and Thraves's supplement on fastei. The votes are from
the New Zealand Electoral Commission and Carolina Plescia, through Jose M. Pavía's R package ei.Datasets.

For the counties of [King1997]_, from Imai, Lu and Strauss's R package eco, figures are by unit. A
re-implementation of King's method has the smaller errors there.

============  =======================  ======  =======  =====
Counties      Error of the Black rate  King's  Covered  Width
============  =======================  ======  =======  =====
literacy1910  0.086                    0.07    99.3%    0.245
registration  0.124                    0.11    97.6%    0.422
============  =======================  ======  =======  =====
