<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ room.url }}</id>
  <title type="text">{{ room.title }}</title>
  {%- if !room.about.is_empty() %}
  <subtitle type="text">{{ room.about }}</subtitle>
  {%- endif %}
  <updated>{{ updated }}</updated>
  <link rel="alternate" type="text/html" href="{{ room.url }}"/>
  <link rel="self" type="application/atom+xml" href="{{ room.url }}/feed.atom"/>
  {%- if let Some(cursor) = older %}
  <link rel="next" type="application/atom+xml" href="{{ room.url }}/feed.atom?cursor={{ cursor }}"/>
  {%- endif %}
  {%- for entry in entries %}
  <entry>
    <id>{{ entry.url }}</id>
    <title type="text">{{ entry.headline() }}</title>
    <author><name>{{ entry.name }}</name><uri>{{ entry.sender }}</uri></author>
    <published>{{ entry.received_at }}</published>
    <updated>{{ entry.received_at }}</updated>
    <link rel="alternate" type="text/html" href="{{ entry.url }}"/>
    <content type="text">{{ entry.text }}{% if entry.is_cut %}…{% endif %}</content>
  </entry>
  {%- endfor %}
</feed>
