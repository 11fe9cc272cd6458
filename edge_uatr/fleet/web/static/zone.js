// If the address names no time zone, the page is reopened in the browser's time zone. An address with a `from` or a
// `to` is left alone, so that those dates stay in UTC.
{
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const address = new URL(location);
  if (zone && zone !== "UTC" && !["tz", "from", "to"].some((name) => address.searchParams.get(name))) {
    address.searchParams.set("tz", zone);
    location.replace(address);
  }
}
