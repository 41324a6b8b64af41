# lagexporter with Kerberos, which confluent-kafka's Linux wheel lacks and conda-forge's build has. In a checkout:
#   micromamba create --yes --name lagexporter --file deploy/kerberos.yml
name: lagexporter
channels: [conda-forge]
dependencies:
  - python=3.12
  - python-confluent-kafka=2.14
  - krb5
  - pip
  - pip: ["..[msk,otlp]"]
