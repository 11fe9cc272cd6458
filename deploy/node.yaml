# Every key is described in docs/configuration.md. After a change, run:
#   sudo edge-uatr check --config /etc/edge-uatr/node.yaml

# The name in this node's topics, and its user name at the broker. No two nodes may share one.
node: buoy-01

# shufflefac, lhknet, or the path of a model file. Copying over that file swaps the model.
model: shufflefac

state_dir: /var/lib/edge-uatr

audio:
  device: USB Audio # Part of its name, which most USB cards share. `check` lists the inputs.
  channel: 1

# Without this section, messages are printed to the journal.
mqtt:
  url: mqtts://broker.example.org:8883
  username: buoy-01
  # The file /etc/edge-uatr/credentials/password, as systemd hands it over.
  password_file: $CREDENTIALS_DIRECTORY/secret_password
  # ca_file: /etc/edge-uatr/ca.crt # If the broker's certificate is signed by a CA of your own.
  # cert_file: /etc/edge-uatr/node.crt
  # key_file: $CREDENTIALS_DIRECTORY/secret_node.key

# The fleet needs this to match passages by AIS.
# position:
#   latitude: 49.04
#   longitude: -123.43
  # depth_m: 30

# hydrophone:
#   name: HTI-96-MIN 1234
#   full_scale_db: 172.8 # With this, levels are in dB re 1 uPa.
#   response_db: { 63: -6, 125: -2, 1000: 0 } # From its calibration sheet.

# On a metered link: passages, health and the record of the sound in 5 MB a month. Every window costs 100 times that.
# link:
#   bytes_per_day: 166000

# Let the shore ask for health, install a model, roll back, fetch audio and restart.
# commands: true

# Keep all audio on the disk, for `edge-uatr fetch` and for `import` once the card is ashore.
# recording:
#   quota_mb: 100000

# Keep clips, and send some ashore: to listen to, and to teach the node its site.
# clips:
#   quota_mb: 2000
#   send_mb_per_day: 30

# battery:
#   alarm_below_v: 11.5
