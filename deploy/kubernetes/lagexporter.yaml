# Made from the Helm chart by render.sh. In your copy, set the image and the Kafka address.
