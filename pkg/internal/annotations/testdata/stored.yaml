# Annotations in the formats of the first release. Clusters hold such values, so add to
# this file and change nothing in it.
claim:
  karpenter.k8s.aws/ec2nodeclass-hash: "9742613545540650182"
  karpenter.k8s.aws/ec2nodeclass-hash-version: stowage-v1
  karpenter.sh/nodepool-hash: "3051174418332055325"
  karpenter.sh/nodepool-hash-version: stowage-v1
  stowage.sh/buffers: shop/web-1=1rlacpj2udo4o
  stowage.sh/move: '{"id":"k3x9","reason":"Underutilized","started":"2030-01-01T00:00:00Z","sources":["default-a"],"replacements":["default-b"],"hourlySaving":0.25,"keepOpen":true,"place":{"default-b":["shop/web-1"]}}'
  stowage.sh/offerings: m5.large/us-east-1a/spot/0.0351,c5.large/us-east-1b/spot/1e-07
  stowage.sh/planned-pods: '{"1rlacpj2udo4o":["shop/web-1"]}'
  stowage.sh/adopted: "true"
  stowage.sh/launch-token: 5f0c6a52-7d1e-4b0a-9c53-0e6f1d2a8b47
  stowage.sh/replacement-in: m7q2
  stowage.sh/subnets: subnet-1,subnet-2
  stowage.sh/unreserved: TolerationRefused
node:
  stowage.sh/cordoned: "true"
pool:
  stowage.sh/failed-nodes: '{"spec":"3/2","failures":3,"claims":["a","b","c"],"born":"2029-12-31T23:00:00Z","zone":"us-east-1a","instanceType":"m5.large","cause":"did
    not join within 15 minutes","last":"2030-01-01T00:00:00Z","waits":1,"until":"2030-01-01T00:01:00Z"}'
