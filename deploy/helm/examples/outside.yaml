# Clients outside Kubernetes, which need only the load balancer's address.
service: {type: LoadBalancer}
tls:
  hosts: [mq.example.com]
networkPolicy:
  clients:
    - podSelector: {}
    # The clients' network. Add the nodes' if the load balancer replaces the source address.
    - ipBlock: {cidr: 192.0.2.0/24}
