---
GlowToolsVersion: 'Kiln profile 1'
...
---
GraphPreLowerHash: 0x0000000000000000
...
---
- NodeOutputName: 'x:0'
  Min: -1.00000000e+00
  Max: 1.00000000e+00
  Histogram: [ 78, 35, 29, 25, 25, 24, 25, 30, 34, 79 ]
...
