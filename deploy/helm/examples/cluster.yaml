# A uniform cluster. Its queue managers share these values, one namespace and one CA:
#   keelmq init --qmgr QM1 --out keys
#   kubectl create secret tls shop-ca --cert keys/ca/ca.crt --key keys/ca/ca.key
#   helm install qm1 deploy/helm/keelmq -f deploy/helm/examples/cluster.yaml --set queueManager=QM1
#   helm install qm2 deploy/helm/keelmq -f deploy/helm/examples/cluster.yaml --set queueManager=QM2
# Install qm3 and any others in the same way.
tls:
  caSecret: shop-ca
cluster:
  name: SHOP
  repositories:
    - {queueManager: QM1, address: "qm1:1414"}
    - {queueManager: QM2, address: "qm2:1414"}
mqsc:
  script: |
    DEFINE QLOCAL(ORDERS) CLUSTER(SHOP) DEFBIND(NOTFIXED) CLWLUSEQ(ANY) REPLACE
    SET AUTHREC OBJTYPE(QMGR) GROUP('qmgrs') AUTHADD(CONNECT)
    SET AUTHREC PROFILE(SYSTEM.CLUSTER.COMMAND.QUEUE) OBJTYPE(QUEUE) GROUP('qmgrs') AUTHADD(PUT)
    SET AUTHREC PROFILE(ORDERS) OBJTYPE(QUEUE) GROUP('qmgrs') AUTHADD(PUT)
