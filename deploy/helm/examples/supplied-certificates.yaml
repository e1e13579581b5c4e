# Certificates from cert-manager or a company CA. Tools without `lookup`, such as Argo CD, need this form.
tls:
  memberSecret: qm1-member-tls
  administratorSecret: qm1-admin-tls
