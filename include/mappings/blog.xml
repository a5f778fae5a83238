<?xml version="1.0" encoding="UTF-8"?>
<!-- A blog, shaped for its application: one read gives a post's page. Its data is in ../data/blog.sql. -->
<ETL names="camel" booleans="true" repeat-keys="false">
  <sdb type="mysql" conn="mysql_default" timezone="UTC">blog</sdb>
  <tdb type="mongodb" conn="mongo_default">blog</tdb>
  <collection name="posts" table="post" columns="title, body, is_pinned, published_at">
    <embed name="author" table="account" on="id=author_id" columns="id, handle"/>
    <embed name="meta" table="post_meta" on="post_id=id" as="pivot" key="meta_key" value="meta_value"/>
    <embed name="tags" table="post_tag" on="post_id=id" value="name">
      <embed table="tag" on="id=tag_id" as="merge" columns="name"/>
    </embed>
    <embed name="latestComments" table="comment" on="post_id=id" where="is_approved"
           order-by="written_at desc" limit="3" columns="body, written_at">
      <embed name="by" table="account" on="id=account_id" value="handle"/>
    </embed>
    <aggregate name="commentCount" table="comment" on="post_id=id" where="is_approved" calc="COUNT(*)"/>
    <index keys="tags, publishedAt desc"/>
  </collection>
  <collection name="comments" table="comment">
    <index keys="postId, writtenAt desc"/>
  </collection>
  <collection name="accounts" table="account" columns="handle, email"/>
</ETL>
