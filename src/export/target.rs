//! The storage of an export: a directory or an S3 bucket. Both replace a file atomically.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    Attribute, Attributes, ClientConfigKey, Error, ObjectStore, ObjectStoreExt, RetryConfig,
};

use crate::config::{Config, Export};

pub struct Target {
    store: Box<dyn ObjectStore>,
    /// `None` for a directory, since only a bucket stores headers with a file.
    cache_control: Option<String>,
}

impl Target {
    pub fn open(export: &Export, config: &Config) -> Result<Self> {
        match export {
            Export::Directory(directory) => {
                std::fs::create_dir_all(directory)?;
                let store = LocalFileSystem::new_with_prefix(directory)?;
                Ok(Self { store: Box::new(store), cache_control: None })
            }
            Export::Bucket(url) => {
                let builder = AmazonS3Builder::from_env()
                    .with_bucket_name(url.host_str().unwrap_or_default());
                let endpoint = builder.get_config_value(&AmazonS3ConfigKey::Endpoint);
                let is_plain_http =
                    endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
                // Few retries here, since the task retries with the newest snapshot.
                let retry = RetryConfig {
                    max_retries: 1,
                    retry_timeout: Duration::from_secs(2),
                    ..Default::default()
                };
                let builder = if is_plain_http { builder.with_allow_http(true) } else { builder };
                let builder =
                    builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "10s");
                // Not every S3-compatible store supports bulk deletion.
                let bucket = builder.with_retry(retry).with_disable_bulk_delete(true).build()?;
                let store = PrefixStore::new(bucket, Path::from_url_path(url.path())?);
                Ok(Self {
                    store: Box::new(store),
                    cache_control: Some(config.cache_control.to_str()?.to_owned()),
                })
            }
        }
    }

    pub fn is_directory(&self) -> bool {
        self.cache_control.is_none()
    }

    pub async fn write_file(&self, path: &str, content: Bytes) -> Result<()> {
        let mut attributes = Attributes::new();
        if let Some(cache_control) = &self.cache_control {
            let content_type = match path.rsplit('.').next() {
                Some("js") => "text/javascript; charset=utf-8",
                Some("html") => "text/html; charset=utf-8",
                _ => "application/json",
            };
            attributes.insert(Attribute::ContentType, content_type.into());
            attributes.insert(Attribute::CacheControl, cache_control.clone().into());
        }
        self.store.put_opts(&Path::parse(path)?, content.into(), attributes.into()).await?;
        Ok(())
    }

    /// Returns `None` if there is no file at `path`.
    pub async fn read_file(&self, path: &str) -> Result<Option<Bytes>> {
        match self.store.get(&Path::parse(path)?).await {
            Err(Error::NotFound { .. }) => Ok(None),
            result => Ok(Some(result?.bytes().await?)),
        }
    }

    /// Succeeds also if there is no file at `path`.
    pub async fn delete_file(&self, path: &str) -> Result<()> {
        match self.store.delete(&Path::parse(path)?).await {
            Err(Error::NotFound { .. }) => Ok(()),
            result => Ok(result?),
        }
    }

    /// Returns the paths of all files under `directory`, recursively.
    pub async fn list_files(&self, directory: &str) -> Result<Vec<String>> {
        let files = self.store.list(Some(&Path::parse(directory)?));
        Ok(files.map_ok(|file| file.location.to_string()).try_collect().await?)
    }
}
